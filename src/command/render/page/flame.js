// A flame graph that hangs from its root: each box is a function, as wide as the memory that was taken under it.

/**
 * @typedef {object} FlameNode
 * @property {string} name
 * @property {string} place
 * @property {number} line
 * @property {"own" | "python" | "library" | "none"} origin
 * @property {number} bytes
 * @property {FlameNode | null} parent
 * @property {FlameNode[]} children The largest first.
 */

class FlameGraph {
  static rowPixels = 24;

  /** @param {FlameNode} root */
  constructor(root) {
    this.root = root;
    this.top = root;
    this.query = "";
    /** @type {Map<FlameNode, HTMLElement>} */
    this.boxes = new Map();
    this.area = element("div", { class: "flame", role: "group", "aria-label": "Flame graph" });
    this.detail = element("p", "flame-detail");
    this.matches = element("span", { class: "muted matches", "aria-live": "polite" });
    this.resetButton = button(["Reset zoom"], () => this.zoom(this.root));
    const search = element("input", {
      type: "search",
      placeholder: "Search functions and files",
      "aria-label": "Search",
    });
    search.addEventListener("input", () => {
      this.query = search.value.trim().toLowerCase();
      this.draw();
    });
    this.key = element("div", "legend");
    this.node = element("div", "card", [
      element("div", "toolbar", [
        this.key,
        element("div", "tools", [this.matches, search, this.resetButton]),
      ]),
      this.area,
      this.detail,
    ]);
    this.show(root);
  }

  /** @param {FlameNode} root */
  show(root) {
    this.root = this.top = root;
    const origins = new Set();
    for (const pending = [root]; pending.length > 0; ) {
      const node = /** @type {FlameNode} */ (pending.pop());
      origins.add(node.origin);
      for (const child of node.children) pending.push(child);
    }
    const names = { own: "The program", python: "Python libraries", library: "Native libraries" };
    fill(
      this.key,
      Object.entries(names).map(
        ([origin, name]) =>
          origins.has(origin) && element("span", "key", [element("span", `swatch ${origin}`), name]),
      ),
    );
    this.draw();
  }

  /** @param {FlameNode} node */
  zoom(node) {
    this.top = node;
    this.draw();
    this.boxes.get(node)?.focus({ preventScroll: true });
  }

  /** @param {FlameNode} node */
  isMatch(node) {
    return (
      this.query !== "" &&
      node !== this.root &&
      `${node.name} ${node.place}`.toLowerCase().includes(this.query)
    );
  }

  /**
   * A match under another counts once.
   * @param {FlameNode} node
   * @returns {number}
   */
  matchedBytes(node) {
    return this.isMatch(node) ? node.bytes : total(node.children.map((child) => this.matchedBytes(child)));
  }

  draw() {
    this.boxes.clear();
    /** @type {FlameNode[]} */
    const callers = [];
    for (let node = this.top.parent; node; node = node.parent) callers.unshift(node);
    callers.forEach((node, row) => this.addBox(node, row, 0, 1).classList.add("caller"));
    const rowCount = this.addTree(this.top, callers.length, 0);
    fill(this.area, [...this.boxes.values()]);
    this.area.style.height = `${rowCount * FlameGraph.rowPixels}px`;
    this.area.classList.toggle("searching", this.query !== "");
    this.resetButton.disabled = this.top === this.root;
    const bytes = this.matchedBytes(this.root);
    const found = bytes > 0 ? `${formatSize(bytes)} (${formatShare(bytes / this.root.bytes)})` : "No match";
    fill(this.matches, [this.query && found]);
    fill(this.detail, [
      element("span", "muted", ["Click a box to zoom in. Arrow keys move, Enter zooms, Esc resets."]),
    ]);
  }

  /**
   * Returns the number of rows.
   * @param {FlameNode} node
   * @param {number} row
   * @param {number} left
   * @returns {number}
   */
  addTree(node, row, left) {
    this.addBox(node, row, left, node.bytes / this.top.bytes);
    let rowCount = row + 1;
    for (const child of node.children) {
      const width = child.bytes / this.top.bytes;
      if (width < 0.002) break;
      rowCount = Math.max(rowCount, this.addTree(child, row + 1, left));
      left += width;
    }
    return rowCount;
  }

  /** @param {FlameNode} node @param {number} row @param {number} left @param {number} width */
  addBox(node, row, left, width) {
    const size = formatSize(node.bytes);
    const box = button(
      [
        element("span", "name", [node.name]),
        node.line > 0 && element("span", "line", [`line ${node.line}`]),
        element("span", "size", [size]),
      ],
      () => this.zoom(node),
      {
        class: `box ${node.origin}${this.isMatch(node) ? " match" : ""}`,
        tabindex: node === this.top ? "0" : "-1",
        "aria-label": `${node.name}, ${size}`,
      },
    );
    Object.assign(box.style, {
      top: `${row * FlameGraph.rowPixels}px`,
      left: `${100 * left}%`,
      width: `${100 * width}%`,
    });
    const describe = () =>
      fill(this.detail, [
        element("strong", {}, [`${size} (${formatShare(node.bytes / this.root.bytes)})`]),
        element("code", {}, [node.name]),
        element("code", "muted", [node.place]),
      ]);
    box.addEventListener("pointerenter", describe);
    box.addEventListener("focus", describe);
    box.addEventListener("keydown", (event) => this.onKey(node, event));
    this.boxes.set(node, box);
    return box;
  }

  /** @param {FlameNode} node @param {KeyboardEvent} event */
  onKey(node, event) {
    const siblings = node.parent?.children ?? [];
    /** @type {Record<string, FlameNode | null | undefined>} */
    const neighbours = {
      ArrowUp: node.parent,
      ArrowDown: node.children.find((child) => this.boxes.has(child)),
      ArrowLeft: siblings[siblings.indexOf(node) - 1],
      ArrowRight: siblings[siblings.indexOf(node) + 1],
    };
    if (event.key === "Escape") this.zoom(this.root);
    if (!(event.key in neighbours)) return;
    event.preventDefault();
    const next = neighbours[event.key];
    if (next) this.boxes.get(next)?.focus();
  }
}
