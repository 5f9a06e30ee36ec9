// Memory over time: zooming, panning and the read-out around a Plot.

class Timeline {
  /** @param {Panel[]} panels @param {Mark[]} marks @param {Span} whole */
  constructor(panels, marks, whole) {
    this.plot = new Plot(panels, marks);
    this.whole = whole;
    this.span = whole;
    /** @type {number | null} */
    this.pointerX = null;
    /** @type {number | null} */
    this.dragStartX = null;
    this.cursor = element("div", "cursor");
    this.readout = element("div", { class: "readout", role: "status" });
    this.range = element("span", "muted range");
    this.resetButton = button(["Reset zoom"], () => this.show(whole));
    this.area = element(
      "div",
      {
        class: "plot",
        tabindex: "0",
        role: "application",
        "aria-label": "Memory over time. Arrow keys move, plus and minus zoom, and Escape resets.",
      },
      [this.plot.canvas, this.cursor, this.readout],
    );
    this.node = element("div", "card", [
      element("div", "toolbar", [
        element(
          "div",
          "legend",
          panels.flatMap((panel) => panel.series.map((series) => this.toggle(series))),
        ),
        element("div", "tools", [
          button(["−"], () => this.zoom(2, null), { class: "button", "aria-label": "Zoom out" }),
          button(["+"], () => this.zoom(0.5, null), { class: "button", "aria-label": "Zoom in" }),
          this.resetButton,
        ]),
      ]),
      this.area,
      element("div", "toolbar hints", [
        element("span", "muted", ["Drag or use the wheel to zoom. ← → move, + − zoom, Esc resets."]),
        this.range,
      ]),
    ]);
    this.listen();
    new ResizeObserver(() => this.show(this.span)).observe(this.area);
  }

  /** @param {Series} series */
  toggle(series) {
    const node = button(
      [element("span", `stroke ${series.style}`), series.name],
      () => {
        series.isShown = !series.isShown;
        node.setAttribute("aria-pressed", `${series.isShown}`);
        this.show(this.span);
      },
      { class: "key", "aria-pressed": `${series.isShown}`, title: "Show or hide" },
    );
    return node;
  }

  listen() {
    const xOf = (/** @type {MouseEvent} */ event) => event.clientX - this.area.getBoundingClientRect().left;
    this.area.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.dragStartX = xOf(event);
      this.area.setPointerCapture(event.pointerId);
      this.point(xOf(event));
    });
    this.area.addEventListener("pointermove", (event) => this.point(xOf(event)));
    this.area.addEventListener("pointerup", (event) => {
      const ends = [this.dragStartX ?? xOf(event), xOf(event)].sort((a, b) => a - b);
      const [from, to] = ends.map((x) => this.plot.timeAt(x));
      this.dragStartX = null;
      if (ends[1] - ends[0] > 4 && to > from) this.show({ from, to });
    });
    for (const name of ["pointerleave", "pointercancel", "blur"]) {
      this.area.addEventListener(name, () => {
        this.dragStartX = null;
        this.point(null);
      });
    }
    this.area.addEventListener("dblclick", () => this.show(this.whole));
    this.area.addEventListener("keydown", (event) => this.onKey(event));
    this.area.addEventListener("wheel", (event) => this.onWheel(event, xOf(event)), { passive: false });
  }

  /**
   * A reader who scrolls past the chart must not be caught by it.
   * @param {WheelEvent} event
   * @param {number} x
   */
  onWheel(event, x) {
    const isPassing =
      event.timeStamp - Timeline.scrolledAt < 400 || (event.deltaY > 0 && this.resetButton.disabled);
    if (isPassing && !event.ctrlKey) return;
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan((pixels * event.deltaX) / this.plot.width);
    else this.zoom(2 ** ((pixels * event.deltaY) / 250), x);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const move = (/** @type {number} */ share) => {
      const x =
        (this.pointerX ?? Plot.left + this.plot.width / 2) +
        share * this.plot.width * (event.shiftKey ? 5 : 1);
      if (x < Plot.left || x > Plot.left + this.plot.width) this.pan(5 * share);
      this.point(x);
    };
    const zoomIn = () => this.zoom(0.5, this.pointerX);
    const zoomOut = () => this.zoom(2, this.pointerX);
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => move(-0.02),
      ArrowRight: () => move(0.02),
      "+": zoomIn,
      "=": zoomIn,
      "-": zoomOut,
      Escape: () => this.show(this.whole),
    };
    if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }

  /**
   * The moment at `x` stays where it is.
   * @param {number} factor
   * @param {number | null} x
   */
  zoom(factor, x) {
    const { from, to } = this.span;
    const centre = x === null ? (from + to) / 2 : this.plot.timeAt(x);
    factor = Math.max(factor, Timeline.shortestNs / (to - from));
    this.show({ from: centre - factor * (centre - from), to: centre + factor * (to - centre) });
  }

  /** @param {number} share */
  pan(share) {
    const shift = share * (this.span.to - this.span.from);
    this.show({ from: this.span.from + shift, to: this.span.to + shift });
  }

  /** @param {Span} wanted */
  show(wanted) {
    const wholeLength = this.whole.to - this.whole.from;
    const length = Math.min(wholeLength, Math.max(Timeline.shortestNs, wanted.to - wanted.from));
    const from = Math.max(this.whole.from, Math.min(wanted.from, this.whole.to - length));
    const to = from + length;
    this.span = { from, to };
    this.resetButton.disabled = length === wholeLength;
    fill(this.range, [[from, to].map((time) => formatMoment(time, length / 100, to)).join(" to ")]);
    this.plot.draw(this.span);
    this.point(this.pointerX);
  }

  /** @param {number | null} wantedX */
  point(wantedX) {
    const x = wantedX === null ? null : this.plot.xOf(this.plot.timeAt(wantedX));
    this.pointerX = x;
    this.cursor.hidden = this.readout.hidden = x === null;
    if (x === null) return;
    const startX = this.plot.xOf(this.plot.timeAt(this.dragStartX ?? x));
    Object.assign(this.cursor.style, {
      left: `${Math.min(x, startX)}px`,
      width: `${Math.abs(x - startX)}px`,
    });
    const pixelNs = (this.span.to - this.span.from) / this.plot.width;
    const time = this.plot.timeAt(x);
    const rows = this.plot.panels.flatMap((panel) =>
      panel.series
        .filter((series) => series.isShown)
        .map((series) => {
          const value = series.mostBetween(time - pixelNs, time + pixelNs);
          return element("div", {}, [
            element("span", `stroke ${series.style}`),
            series.name,
            element("b", {}, [value === null ? "–" : formatIn(panel.unit, value)]),
          ]);
        }),
    );
    fill(this.readout, [element("strong", {}, [formatMoment(time, pixelNs, this.span.to)]), ...rows]);
    const width = this.readout.offsetWidth;
    this.readout.style.left = `${Math.max(0, x + 14 + width > this.area.clientWidth ? x - 14 - width : x + 14)}px`;
  }

  static shortestNs = 100;
  /** When the page last moved. */
  static scrolledAt = -Infinity;
}
