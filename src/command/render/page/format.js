// Numbers as the command writes them.

/** @param {number} bytes */
function formatSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; Math.abs(bytes) >= 1024 && unit < units.length - 1; ++unit) bytes /= 1024;
  return `${bytes.toFixed(Number.isInteger(bytes) || unit === 0 ? 0 : 2)} ${units[unit]}`;
}

/** @param {number} count */
function formatCount(count) {
  return count.toLocaleString("en-US");
}

/** @param {number} count @param {string} one */
function counted(count, one, many = `${one}s`) {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

/** @param {number} share */
function formatShare(share) {
  if (!Number.isFinite(share)) return "";
  return share > 0 && share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;
}

/** @param {number} ns @returns {[number, string]} */
function timeUnit(ns) {
  if (ns >= 1e9) return [1e9, "s"];
  return ns >= 1e6 ? [1e6, "ms"] : ns >= 1e3 ? [1e3, "µs"] : [1, "ns"];
}

/** @param {number} ns */
function formatDuration(ns) {
  const [scale, unit] = timeUnit(ns);
  return ns === 0 ? "0 s" : `${(ns / scale).toFixed(scale === 1 || ns / scale >= 100 ? 0 : 2)} ${unit}`;
}

/**
 * With enough digits to tell apart moments that are `step` apart, in the unit that suits `last`.
 * @param {number} ns
 * @param {number} step
 * @param {number} last
 */
function formatMoment(ns, step, last) {
  const [scale, unit] = timeUnit(last);
  const digits = Math.max(0, Math.min(9, Math.ceil(-Math.log10(step / scale) - 1e-9)));
  return `${(ns / scale).toFixed(digits)} ${unit}`;
}

/** @param {number} change @param {(value: number) => string} format */
function formatChange(change, format) {
  return change === 0 ? "no change" : `${change > 0 ? "+" : "−"}${format(Math.abs(change))}`;
}

/** @param {string} text */
function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} path */
function fileName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}
