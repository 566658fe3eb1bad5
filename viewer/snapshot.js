// Answers the page's queries from the data that `cltrace export` has embedded in it.

/** @import { Filter, Overview, Picture, Selection, Source, Total } from "./types.js" */

// The functions up to `passes` are a copy of src/walk/filter.rs. tests/e2e/viewer.rs checks that the two agree.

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
  if (!(nanos >= 0)) throw new Error("write 1.5, 200ms or 2min");
  return Math.round(nanos);
}

/** @param {Filter} filter */
function passes(filter) {
  const [name, kernel] = [filter.function, filter.kernel].map(nameMatcher);
  const [thread, process] = [filter.thread, filter.process].map(idMatcher);
  const [from, to] = [parseNanos(filter.from, 0), parseNanos(filter.to, Infinity)];
  return (/** @type {Selection} */ { call }) =>
    name([call.name]) &&
    kernel(call.kernel_names) &&
    thread(call.tid) &&
    process(call.pid) &&
    call.span_id.time >= from &&
    call.span_id.time < to &&
    (call.is_failed || !filter.failed);
}

/** @param {string} packed Gzipped JSON in base 64. @returns {Promise<Source>} */
export async function openSnapshot(packed) {
  const bytes = new Blob([Uint8Array.from(atob(packed), (character) => character.charCodeAt(0))]);
  /** @type {{overview: Overview, pictures: Picture[], is_exact: boolean, selections: Selection[]}} */
  const {
    overview,
    pictures,
    is_exact: isExact,
    selections,
  } = await new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const { lanes, tags } = overview.timeline;
  return {
    overview: async () => overview,
    pictures: async (wanted) => wanted.map((lane) => pictures[lane]),
    async totals(from, to) {
      /** @type {Map<string, Total>} */
      const totals = new Map();
      for (const [lane, { kind }] of lanes.entries()) {
        for (const [start, length, tag, count] of kind === "calls" || kind === "running" ? pictures[lane].slices : []) {
          if (start > to || start + length < from) continue;
          const { name } = tags[tag];
          const total = totals.get(kind + name) ?? {
            name,
            on_device: kind === "running",
            count: 0,
            failures: 0,
            total_ns: 0,
          };
          total.count += count;
          total.failures += tags[tag].class === "failed" ? count : 0;
          total.total_ns += Math.min(start + length, to) - Math.max(start, from);
          totals.set(kind + name, total);
        }
      }
      return isExact ? [...totals.values()].sort((one, other) => other.total_ns - one.total_ns) : null;
    },
    async rows(filter, { first, time = 0 }, count) {
      const all = selections.filter(passes(filter)).map(({ call }) => call);
      const wanted = first ?? all.filter((call) => call.span_id.time < time).length - Math.floor(count / 3);
      const start = Math.max(0, Math.min(wanted, all.length - count));
      return { total: all.length, first: start, rows: all.slice(start, start + count) };
    },
    async selection(lane, time) {
      if (lane === null) return selections.find(({ call }) => call.span_id.time >= time) ?? selections.at(-1) ?? null;
      return (
        selections.find(({ call, command }) =>
          [call.span_id, command?.[0]].some((spanId) => spanId?.lane === lane && spanId.time === time),
        ) ?? null
      );
    },
    async history(process, object) {
      const rows = selections
        .map(({ call }) => call)
        .filter((call) => lanes[call.span_id.lane].process === process && call.objects.some(([id]) => id === object));
      return { total: rows.length, rows: rows.length > 200 ? [...rows.slice(0, 100), ...rows.slice(-100)] : rows };
    },
  };
}
