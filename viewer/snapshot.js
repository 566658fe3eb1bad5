// Answers the page's queries from the data that `cltrace export` has embedded in it.

/** @import { Overview, Picture, Selection, Source, Total } from "./types.js" */
import { passes } from "cltrace/filter.js";

/**
 * @typedef {object} Snapshot
 * @property {Overview} overview
 * @property {Picture[]} pictures
 * @property {[enqueued: number, tag: number, duration: number|null][]|null} commands
 * @property {Selection[]} selections
 * @property {number} calls
 */

/** @param {string} packed Gzipped JSON in base 64. @returns {Promise<Snapshot>} */
async function unpack(packed) {
  try {
    const bytes = new Blob([Uint8Array.from(atob(packed), (character) => character.charCodeAt(0))]);
    return await new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).json();
  } catch {
    throw new Error("This file is cut short or damaged. Copy it again, or run cltrace export again.");
  }
}

/** As in `report`, but with no estimates: commands that were not timed are only counted. @param {Snapshot} snapshot @param {number} from @param {number} to */
function totals({ overview: { timeline }, pictures, commands }, from, to) {
  if (!commands) return null;
  /** @type {Map<string, Total>} */
  const all = new Map();
  /** @param {boolean} onDevice @param {number} start @param {number} tag @param {number|null} duration */
  function add(onDevice, start, tag, duration) {
    if (start < from || start >= to) return;
    const { name, class: spanClass } = timeline.tags[tag];
    const key = `${onDevice} ${name}`;
    const total = all.get(key) ?? { name, on_device: onDevice, count: 0, failures: 0, total_ns: null };
    total.count += 1;
    total.failures += Number(spanClass === "failed");
    if (duration === null && onDevice) total.untimed = (total.untimed ?? 0) + 1;
    else total.total_ns = (total.total_ns ?? 0) + (duration ?? 0);
    all.set(key, total);
  }
  for (const { slices } of pictures.filter((_, lane) => timeline.lanes[lane].kind === "calls"))
    for (const [start, length, tag] of slices)
      add(false, start, tag, timeline.tags[tag].class === "in_flight" ? null : length);
  for (const command of commands) add(true, ...command);
  return [...all.values()];
}

/** @param {string} packed @returns {Promise<Source>} */
export async function openSnapshot(packed) {
  const snapshot = await unpack(packed);
  const { overview, pictures, selections } = snapshot;
  /** @param {number|null} lane @param {number} time */
  const find = (lane, time) =>
    selections.find(
      ({ call, command }) =>
        (call.span_id.time === time && (lane ?? call.span_id.lane) === call.span_id.lane) ||
        (command?.span_id.time === time && command.span_id.lane === lane),
    ) ?? null;
  return {
    lacksCalls: selections.length < snapshot.calls,
    overview: async () => overview,
    pictures: async (wanted) => wanted.map((lane) => pictures[lane]),
    totals: async (from, to) => totals(snapshot, from, to),
    async rows(filter, { first, time = 0 }, count) {
      const all = selections.filter(passes(filter)).map(({ call }) => call);
      const wanted = first ?? all.filter((call) => call.span_id.time < time).length - Math.floor(count / 3);
      const start = Math.max(0, Math.min(wanted, all.length - count));
      return { total: all.length, first: start, rows: all.slice(start, start + count) };
    },
    selection: async (lane, time) => find(lane, time),
    locate: async (times) => times.map((time) => find(null, time)),
    async history(process, object) {
      const rows = selections
        .map(({ call }) => call)
        .filter((call) => overview.timeline.lanes[call.span_id.lane].process === process)
        .filter((call) => [...call.objects, ...call.uses].some(([id]) => id === object));
      return { total: rows.length, rows: rows.length > 200 ? [...rows.slice(0, 100), ...rows.slice(-100)] : rows };
    },
  };
}
