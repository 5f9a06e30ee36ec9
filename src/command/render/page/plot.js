// Draws panels that share one axis of time.

/**
 * @typedef {object} Panel
 * @property {string} title
 * @property {"bytes" | "count" | "time"} unit
 * @property {number} height
 * @property {Series[]} series
 * @property {{name: string, value: number}} [limit]
 *
 * @typedef {{time: number, name: string, isAlarm: boolean}} Mark
 * @typedef {{from: number, to: number}} Span
 */

/**
 * The next of 1, 2, 5, 10 and so on.
 * @param {number} least
 */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, least)));
  return power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
}

/** @param {Panel["unit"]} unit @param {number} value */
function formatIn(unit, value) {
  return { bytes: formatSize, count: formatCount, time: formatDuration }[unit](value);
}

class Plot {
  static left = 62;
  static right = 10;
  static titleHeight = 40;
  static axisHeight = 26;

  /** @param {Panel[]} panels @param {Mark[]} marks */
  constructor(panels, marks) {
    this.panels = panels;
    this.marks = marks;
    this.canvas = element("canvas");
    this.context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.height = total(panels.map((panel) => panel.height + Plot.titleHeight)) + Plot.axisHeight;
    this.canvas.style.height = `${this.height}px`;
    this.span = { from: 0, to: 1 };
    this.width = 1;
  }

  /** @param {number} time */
  xOf(time) {
    return Plot.left + (this.width * (time - this.span.from)) / (this.span.to - this.span.from);
  }

  /**
   * Within the span.
   * @param {number} x
   */
  timeAt(x) {
    return (
      this.span.from +
      Math.max(0, Math.min(1, (x - Plot.left) / this.width)) * (this.span.to - this.span.from)
    );
  }

  /** @param {string} name */
  colour(name) {
    return getComputedStyle(this.canvas).getPropertyValue(`--${name}`);
  }

  /** @param {Span} span */
  draw(span) {
    this.span = span;
    this.width = Math.max(1, this.canvas.clientWidth - Plot.left - Plot.right);
    this.canvas.width = Math.round(this.canvas.clientWidth * devicePixelRatio);
    this.canvas.height = Math.round(this.height * devicePixelRatio);
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = `12px ${getComputedStyle(this.canvas).fontFamily}`;
    this.context.textBaseline = "middle";
    let top = 0;
    for (const panel of this.panels) {
      this.write(panel.title, 0, top + 22, "left", "text");
      this.drawPanel(panel, top + Plot.titleHeight);
      top += Plot.titleHeight + panel.height;
    }
    this.drawTimeAxis(top);
    this.drawMarks();
  }

  /** @param {string} text @param {number} x @param {number} y @param {CanvasTextAlign} align */
  write(text, x, y, align, colour = "muted") {
    this.context.textAlign = align;
    this.context.fillStyle = this.colour(colour);
    this.context.fillText(text, x, y);
  }

  /** @param {[number, number]} from @param {[number, number]} to @param {string} colour @param {number[]} dashes */
  line(from, to, colour, dashes = []) {
    const path = new Path2D();
    path.moveTo(Math.round(from[0]) + 0.5, Math.round(from[1]) + 0.5);
    path.lineTo(Math.round(to[0]) + 0.5, Math.round(to[1]) + 0.5);
    this.stroke(path, colour, 1, dashes);
  }

  /** @param {Path2D} path @param {string} colour @param {number} lineWidth @param {number[]} dashes */
  stroke(path, colour, lineWidth, dashes) {
    Object.assign(this.context, { strokeStyle: this.colour(colour), lineWidth, lineJoin: "round" });
    this.context.setLineDash(dashes);
    this.context.stroke(path);
  }

  /** @param {Panel} panel @param {number} top */
  drawPanel(panel, top) {
    const shown = panel.series.filter((series) => series.isShown);
    let most = largest(shown.map((series) => series.mostBetween(this.span.from, this.span.to) ?? 0));
    // A limit far above would flatten all else.
    const limit = panel.limit && panel.limit.value <= 3 * most ? panel.limit : null;
    most = Math.max(1, most, limit?.value ?? 0);
    const leastStep = most / (panel.height > 150 ? 5 : 2.5);
    const step = panel.unit === "bytes" ? 2 ** Math.max(0, Math.ceil(Math.log2(leastStep))) : roundStep(leastStep);
    const yOf = (/** @type {number} */ value) => top + panel.height * (1 - value / (1.06 * most));
    const right = Plot.left + this.width;
    for (let value = 0; value <= 1.06 * most; value += step) {
      this.line([Plot.left, yOf(value)], [right, yOf(value)], value === 0 ? "border-strong" : "border");
      const label =
        panel.unit === "count"
          ? value.toLocaleString("en-US", { notation: value < 1e4 ? "standard" : "compact" })
          : formatIn(panel.unit, value).replace(/\.0+ /, " ");
      this.write(label, Plot.left - 8, yOf(value), "right");
    }
    this.context.save();
    this.context.beginPath();
    this.context.rect(Plot.left, top - 2, this.width, panel.height + 4);
    this.context.clip();
    for (const series of [...shown].reverse()) this.drawSeries(series, yOf);
    this.context.restore();
    if (!limit) return;
    const [y, label] = [yOf(limit.value), `${limit.name}, ${formatSize(limit.value)}`];
    this.line([Plot.left, y], [right, y], "text");
    this.context.fillStyle = this.colour("card");
    this.context.fillRect(Plot.left + 8, y - 8, this.context.measureText(label).width + 12, 16);
    this.write(label, Plot.left + 14, y, "left", "text");
  }

  /** @param {Series} series @param {(value: number) => number} yOf */
  drawSeries(series, yOf) {
    const points = series.points.slice(
      Math.max(0, series.indexAt(this.span.from)),
      series.indexAt(this.span.to) + 1,
    );
    if (points.length === 0) return;
    const xOf = (/** @type {number} */ time) => Math.max(Plot.left - 4, this.xOf(time));
    const path = new Path2D();
    let value = series.isFilled ? 0 : points[0].least;
    for (const point of points) {
      for (const next of [value, point.most, point.least, point.last])
        path.lineTo(xOf(point.time), yOf(next));
      value = point.last;
    }
    path.lineTo(Plot.left + this.width, yOf(value));
    if (series.isFilled) {
      const area = new Path2D(path);
      area.lineTo(Plot.left + this.width, yOf(0));
      Object.assign(this.context, { fillStyle: this.colour(series.style), globalAlpha: 0.16 });
      this.context.fill(area);
      this.context.globalAlpha = 1;
    }
    this.stroke(path, series.style, 1.75, series.dashes);
  }

  /** @param {number} top */
  drawTimeAxis(top) {
    const { from, to } = this.span;
    const labelWidth = this.context.measureText(formatMoment(to, (to - from) / 10, to)).width + 28;
    const step = roundStep((to - from) / Math.max(2, this.width / labelWidth));
    for (let index = Math.ceil(from / step); index * step <= to; ++index) {
      const x = this.xOf(index * step);
      this.line([x, top], [x, top + 4], "border-strong");
      this.write(
        formatMoment(index * step, step, to),
        x,
        top + 16,
        x > Plot.left + this.width - 20 ? "right" : "center",
      );
    }
  }

  drawMarks() {
    const taken = [this.context.measureText(this.panels[0].title).width];
    for (const mark of this.marks) {
      if (mark.time < this.span.from || mark.time > this.span.to) continue;
      const x = this.xOf(mark.time);
      const colour = mark.isAlarm ? "alarm" : "muted";
      this.line([x, Plot.titleHeight - 8], [x, Plot.titleHeight + this.panels[0].height], colour, [2, 3]);
      if (x < taken[0] || taken.some((other) => Math.abs(other - x) < 50)) continue;
      taken.push(x);
      this.write(mark.name, x, 22, x > Plot.left + this.width - 20 ? "right" : "center", colour);
    }
  }
}
