// Builds elements. Strings only ever become text nodes or attribute values, so nothing in a trace is markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Shows the characters that would hide text or turn it round.
 * @param {string} text
 */
function visible(text) {
  return text.replace(
    /[\0-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/**
 * Replaces the children of `parent`.
 * @param {Element} parent
 * @param {Child[]} children
 */
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) {
    if (child) parent.append(typeof child === "string" ? visible(child) : child);
  }
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string>} attributes A string stands for the classes.
 * @param {Child[]} children
 */
function element(tag, attributes = {}, children = []) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(
    typeof attributes === "string" ? { class: attributes } : attributes,
  )) {
    if (value !== "") node.setAttribute(name, visible(value));
  }
  fill(node, children);
  return node;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Child[]} label @param {() => void} act @param {string | Record<string, string>} attributes */
function button(label, act, attributes = "button") {
  const node = element("button", attributes, label);
  node.addEventListener("click", act);
  return node;
}

/**
 * A menu, or nothing if there is no choice.
 * @param {string} label
 * @param {string[]} options
 * @param {(index: number) => void} choose
 */
function menu(label, options, choose) {
  if (options.length < 2) return null;
  const node = element(
    "select",
    { "aria-label": label },
    options.map((name) => element("option", {}, [name])),
  );
  node.addEventListener("change", () => choose(node.selectedIndex));
  return node;
}

/** @param {string} id @param {string} title @param {Child[]} body @param {Child[]} tools */
function section(id, title, body, tools = []) {
  return element("section", { id, "aria-labelledby": `${id}-title` }, [
    element("div", "section-head", [
      element("h2", { id: `${id}-title` }, [title]),
      element("div", "tools", tools),
    ]),
    ...body,
  ]);
}

/** @param {string} text */
function emptyState(text) {
  return element("p", "card empty", [text]);
}

/**
 * A bar that fills `share` of its cell.
 * @param {number} share
 * @param {string} classes
 */
function meter(share, classes = "") {
  const bar = element("span", classes);
  bar.style.width = `${share > 0 ? Math.max(1, Math.min(100, 100 * share)) : 0}%`;
  return element("span", { class: "meter", "aria-hidden": "true" }, [bar]);
}

/** @param {number[]} values */
function largest(values) {
  return values.reduce((most, value) => Math.max(most, value), 0);
}

/** @param {number[]} values */
function total(values) {
  return values.reduce((sum, value) => sum + value, 0);
}

/**
 * A table that shows its first rows, and the others on request.
 * @template Row
 * @param {Row[]} rows
 * @param {[title: string, classes: string, cell: (row: Row) => Child][]} columns
 */
function table(rows, columns, shownCount = 10) {
  const body = element("tbody");
  const show = (/** @type {Row[]} */ some) =>
    fill(
      body,
      some.map((row) =>
        element(
          "tr",
          {},
          columns.map(([, classes, cell]) => element("td", classes, [cell(row)])),
        ),
      ),
    );
  show(rows.slice(0, shownCount));
  const more = button(
    [`Show all ${formatCount(rows.length)}`],
    () => {
      show(rows);
      more.remove();
    },
    "link more",
  );
  const head = element(
    "tr",
    {},
    columns.map(([title, classes]) => element("th", { scope: "col", class: classes }, [title])),
  );
  return element("div", "table", [
    element("table", {}, [element("thead", {}, [head]), body]),
    rows.length > shownCount && more,
  ]);
}

/** @param {[name: string, value: Child][]} entries */
function definitions(entries) {
  return element(
    "dl",
    "definitions",
    entries.flatMap(([name, value]) =>
      value ? [element("dt", {}, [name]), element("dd", {}, [value])] : [],
    ),
  );
}

/**
 * Where the browser keeps the clipboard from the page, the text is selected instead.
 * @param {string} label
 * @param {HTMLElement} source
 */
function copyButton(label, source) {
  const node = button(
    [label],
    async () => {
      try {
        await navigator.clipboard.writeText(source.textContent ?? "");
        node.textContent = "Copied";
      } catch {
        source.closest("details")?.setAttribute("open", "");
        getSelection()?.selectAllChildren(source);
        node.textContent = "Selected: press Ctrl+C";
      }
      setTimeout(() => (node.textContent = label), 2500);
    },
    { class: "button copy", "aria-live": "polite" },
  );
  return node;
}
