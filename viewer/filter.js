// A copy of src/walk/filter.rs, and of the command line's hint on a wrong name. tests/e2e/viewer.rs checks that they agree.

/** @import { Filter, Selection } from "./types.js" */

/** @param {string} list Separated by commas. */
const items = (list) =>
  list
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);

/** An empty list matches all calls. @param {string} list Patterns with `*` and `?`. */
function nameMatcher(list) {
  const patterns = items(list).map((pattern) =>
    pattern
      .replace(/[^\w*?]/g, "\\$&")
      .replace(/\*+/g, ".*")
      .replaceAll("?", "."),
  );
  const expression = new RegExp(`^(?:${patterns.join("|")})$`);
  return (/** @type {string[]} */ names) => patterns.length === 0 || names.some((name) => expression.test(name));
}

/** @param {string} list Pids or tids. */
function idMatcher(list) {
  if (!items(list).every((id) => /^\d+$/.test(id))) throw new Error("write ids such as 4021 or 4021,4022");
  const ids = items(list).map(Number);
  return (/** @type {number} */ id) => ids.length === 0 || ids.includes(id);
}

/** @type {Record<string, number>} */
const UNITS = { ns: 1, us: 1e3, µs: 1e3, ms: 1e6, s: 1e9, sec: 1e9, m: 6e10, min: 6e10, h: 36e11 };

/** Seconds, or numbers with units such as `1s 200ms`. @param {string} text @param {number} ifEmpty */
function parseNanos(text, ifEmpty) {
  if (!text.trim()) return ifEmpty;
  const part = /([\d.]+)\s*([a-zµ]+)/g;
  let nanos = Number(text) * 1e9;
  if (Number.isNaN(nanos) && !text.replace(part, "").trim())
    nanos = [...text.matchAll(part)].reduce((sum, [, number, unit]) => sum + Number(number) * UNITS[unit], 0);
  if (!(nanos >= 0)) throw new Error("that is no time; write 1.5, 200ms or 2min");
  return Math.round(nanos);
}

/** @param {number} value @param {[number, number]} range */
const isWithin = (value, [least, limit]) => value >= least && value < limit;

/** @param {Filter} filter */
export function passes(filter) {
  const [name, kernel] = [filter.function, filter.kernel].map(nameMatcher);
  const [thread, process] = [filter.thread, filter.process].map(idMatcher);
  const [from, to] = [parseNanos(filter.from, 0), parseNanos(filter.to, Infinity)];
  const tags = new Set(filter.tags);
  return (/** @type {Selection} */ { call, command }) =>
    name([call.name]) &&
    kernel(call.kernel_names) &&
    thread(call.tid) &&
    process(call.pid) &&
    isWithin(call.span_id.time, [from, to]) &&
    (call.is_failed || !filter.failed) &&
    (!filter.tags || tags.has(call.tag)) &&
    (!filter.ran || isWithin(command?.duration_ns ?? NaN, filter.ran));
}

/** The insertions, deletions, substitutions and swaps that turn one name into the other. @param {string} one @param {string} other */
function editDistance(one, other) {
  const costs = Array.from({ length: one.length + 1 }, (_, i) =>
    Array.from({ length: other.length + 1 }, (_, j) => i + j),
  );
  for (let i = 1; i <= one.length; i++) {
    for (let j = 1; j <= other.length; j++) {
      const isSwap = i > 1 && j > 1 && one[i - 1] === other[j - 2] && one[i - 2] === other[j - 1];
      const substituted = costs[i - 1][j - 1] + Number(one[i - 1] !== other[j - 1]);
      costs[i][j] = Math.min(
        costs[i - 1][j] + 1,
        costs[i][j - 1] + 1,
        substituted,
        isSwap ? costs[i - 2][j - 2] + 1 : Infinity,
      );
    }
  }
  return costs[one.length][other.length];
}

/** The first pattern in the list that matches none of the names. @param {string} list @param {string[]} names */
export const unmatched = (list, names) => items(list).find((pattern) => !nameMatcher(pattern)(names));

/** The end of a message about a wrong name. @param {string} wrong @param {string[]} names */
export function suggestion(wrong, names) {
  const plain = (/** @type {string} */ name) => name.slice(0, 200).toLowerCase();
  const [nearest] = names
    .toSorted()
    .map((name) => ({ name, distance: editDistance(plain(name), plain(wrong)) }))
    .filter(({ distance }) => distance <= 1 + wrong.length / 3)
    .sort((one, other) => one.distance - other.distance);
  return nearest ? `; the nearest is ${nearest.name}` : "";
}

/** A pattern that matches a name, whose commas would otherwise separate patterns. @param {string} name */
export const patternOf = (name) => name.replaceAll(",", "?");
