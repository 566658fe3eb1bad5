// Picks answers from those that `cltrace export` has put into the page.

/** @import { Filter, Overview, Picture, Selection, Source, Total } from "./types.js" */

/** Names with `*` and `?`, separated by commas. An empty list matches all. @param {string} list */
function matcher(list) {
  const names = list
    .split(",")
    .map((name) => name.trim())
    .filter(Boolean);
  const escaped = names.map((name) =>
    name
      .replace(/[^\w*?]/g, "\\$&")
      .replace(/\*+/g, ".*")
      .replaceAll("?", "."),
  );
  const pattern = new RegExp(`^(?:${escaped.join("|")})$`);
  return (/** @type {string|number|null} */ name) =>
    names.length === 0 || (name !== null && pattern.test(String(name)));
}

/** @param {string} text @param {number} otherwise */
function nanos(text, otherwise) {
  if (!text.trim()) return otherwise;
  const [, number, unit] = /^\s*([\d.]+)\s*(ns|us|ms|s|min|)\s*$/.exec(text) ?? [];
  if (number === undefined) throw new Error("write 1.5, 200ms or 2min");
  return Number(number) * ({ ns: 1, us: 1e3, ms: 1e6, min: 6e10 }[unit] ?? 1e9);
}

/** @param {Filter} filter */
function passes(filter) {
  const [name, kernel, thread, process] = [filter.function, filter.kernel, filter.thread, filter.process].map(matcher);
  const [from, to] = [nanos(filter.from, 0), nanos(filter.to, Infinity)];
  return (/** @type {Selection} */ { call }) =>
    name(call.name) &&
    kernel(call.kernel) &&
    thread(call.tid) &&
    process(call.pid) &&
    call.spot.time >= from &&
    call.spot.time < to &&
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
      const wanted = first ?? all.filter((call) => call.spot.time < time).length - Math.floor(count / 3);
      const start = Math.max(0, Math.min(wanted, all.length - count));
      return { total: all.length, first: start, rows: all.slice(start, start + count) };
    },
    async selection(lane, time) {
      if (lane === null) return selections.find(({ call }) => call.spot.time >= time) ?? selections.at(-1) ?? null;
      return (
        selections.find(({ call, command }) =>
          [call.spot, command?.[0]].some((spot) => spot?.lane === lane && spot.time === time),
        ) ?? null
      );
    },
    async history(process, object) {
      const rows = selections
        .map(({ call }) => call)
        .filter((call) => lanes[call.spot.lane].process === process && call.objects.some(([id]) => id === object));
      return { total: rows.length, rows: rows.length > 200 ? [...rows.slice(0, 100), ...rows.slice(-100)] : rows };
    },
  };
}
