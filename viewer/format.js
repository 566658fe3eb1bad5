// Numbers and callers as text.

/**
 * Three digits, in the largest unit that fits. It divides last, so that a half rounds up as it does in the command.
 * @param {number} value @param {number} step @param {string[]} units @param {number} size Of the first unit.
 * @returns {string}
 */
function scaled(value, step, units, size = step) {
  if (value >= size * (step - 0.5) && units.length > 1) return scaled(value, step, units.slice(1), size * step);
  const digits = (/** @type {number} */ decimals) => Math.round((value * 10 ** decimals) / size);
  const decimals = [2, 1].find((decimals) => digits(decimals) < 1000) ?? 0;
  return `${(digits(decimals) / 10 ** decimals).toFixed(decimals)} ${units[0]}`;
}

/** @param {number} nanos */
export const time = (nanos) => (nanos < 1000 ? `${Math.round(nanos)} ns` : scaled(nanos, 1e3, ["µs", "ms", "s"]));

/** @param {number} count */
export const bytes = (count) =>
  count < 1024 ? `${Math.round(count)} B` : scaled(count, 1024, ["KiB", "MiB", "GiB", "TiB"]);

/** Rounded down, as in `cltrace log`, so that a call's time as `from` lets that call pass. @param {number} nanos */
export const seconds = (nanos) => (Math.floor(nanos / 1e3) / 1e6).toFixed(6);

/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : /[sh]$/.test(noun) ? "es" : "s"}`;

/** Makes a sentence of a line from the command. @param {string} line */
export const sentence = (line) => `${line[0].toUpperCase()}${line.slice(1)}.`;

/** @param {number} share */
export const percent = (share) => `${(Math.round(1000 * share) / 10).toFixed(1)}%`;

/** The backtrace of the calls with a tag, innermost first. @param {import("./types.js").Timeline} timeline @param {number} tag */
export const framesOf = ({ backtraces: { frames, stacks, by_tag: byTag } }, tag) =>
  (stacks[byTag[tag] ?? -1]?.frames ?? []).map((frame) => frames[frame]);

/** @param {import("./types.js").Frame[]} frames */
export const callerIn = (frames) => frames.find((frame) => frame.is_caller)?.brief ?? "";
