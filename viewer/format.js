// Numbers and source locations as text.

/** Three digits, in the largest unit that fits. @param {number} value @param {number} step @param {string[]} units @returns {string} */
function scaled(value, step, units) {
  if (value >= step - 0.5 && units.length > 1) return scaled(value / step, step, units.slice(1));
  return `${value.toFixed(value < 9.995 ? 2 : value < 99.95 ? 1 : 0)} ${units[0]}`;
}

/** @param {number} nanos */
export const time = (nanos) => (nanos < 1000 ? `${Math.round(nanos)} ns` : scaled(nanos / 1e3, 1e3, ["µs", "ms", "s"]));

/** @param {number} count */
export const bytes = (count) =>
  count < 1024 ? `${Math.round(count)} B` : scaled(count / 1024, 1024, ["KiB", "MiB", "GiB", "TiB"]);

/** @param {number} nanos */
export const seconds = (nanos) => (nanos / 1e9).toFixed(6);

/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : /[sh]$/.test(noun) ? "es" : "s"}`;

/** @param {number} share */
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** @param {import("./types.js").Location} at @param {boolean} [isShort] Leaves out the folders. */
export function position(at, isShort = false) {
  const last = (/** @type {string} */ path) => path.split("/").at(-1);
  if (at.file && at.line) return `${isShort ? last(at.file) : at.file}:${at.line}`;
  return at.module ? `${last(at.module)}+0x${at.offset.toString(16)}` : "unknown";
}

/** @param {import("./types.js").Location|undefined} at */
export const site = (at) => (at ? `${at.function ?? ""} ${position(at, true)}`.trim() : "");
