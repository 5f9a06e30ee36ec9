// A quantity over time, in stretches. Each keeps its least and its most, so no spike is lost at any zoom.

class Series {
  /** @param {string} name @param {string} style Names its colour, and its key in the style sheet.
   * @param {PackedSeries} packed @param {{isFilled?: boolean, dashes?: number[]}} look */
  constructor(name, style, packed, { isFilled = false, dashes = [] } = {}) {
    this.name = name;
    this.style = style;
    this.isFilled = isFilled;
    this.dashes = dashes;
    this.isShown = true;
    /** @type {{time: number, last: number, least: number, most: number}[]} */
    this.points = [];
    for (let index = 0, time = 0; index < packed.length; index += 4) {
      const [step, last, below, above] = packed.slice(index, index + 4);
      time += step;
      this.points.push({ time, last, least: last - below, most: last + above });
    }
    this.peak = largest(this.points.map((point) => point.most));
  }

  /**
   * The index of the last point at or before `time`, or -1.
   * @param {number} time
   */
  indexAt(time) {
    let [low, high] = [0, this.points.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.points[middle].time <= time) low = middle + 1;
      else high = middle;
    }
    return low - 1;
  }

  /**
   * The highest value between two moments, or null before the first point.
   * @param {number} from
   * @param {number} to
   */
  mostBetween(from, to) {
    const [first, last] = [this.indexAt(from), this.indexAt(to)];
    if (last < 0) return null;
    return largest([
      this.points[first]?.last ?? 0,
      ...this.points.slice(first + 1, last + 1).map((point) => point.most),
    ]);
  }
}
