// Lays the lanes out in rows.

/** @import { Lane, Overview } from "./types.js" */

export const AXIS = 22;
const HEIGHTS = { ranges: 18, calls: 22, untimed: 22, running: 22, waiting: 5, depth: 26, memory: 26 };
const ORDER = Object.keys(HEIGHTS);

/** A lane, or the heading of a process. @typedef {{top: number, height: number, label: string, lane: number|null, process: number}} Row */

/** The width of the labels, on a canvas of this width. @param {number} width */
export const gutterOf = (width) => Math.min(200, Math.round(width * 0.28));

/** @param {Lane} lane */
function labelOf({ kind, depth, name, tid }) {
  if (depth > 0) return "";
  return {
    ranges: "ranges",
    calls: `${name} ${tid}`,
    untimed: name,
    running: name,
    waiting: "  waiting",
    depth: "  depth",
    memory: "memory",
  }[kind];
}

/**
 * @param {Overview} overview
 * @param {(process: number) => boolean} isOpen Whether a process shows more than its calls and commands.
 * @returns {Row[]}
 */
export function layOut({ timeline: { lanes }, processes }, isOpen) {
  /** @type {Row[]} */
  const rows = [];
  let [top, process] = [AXIS, -1];
  const key = (/** @type {Lane} */ lane) => [
    lane.process,
    lane.tid ? 0 : lane.kind === "memory" ? 2 : 1,
    lane.owner,
    ORDER.indexOf(lane.kind),
    lane.depth,
  ];
  const sorted = lanes
    .map((lane, index) => ({ lane, index, key: key(lane) }))
    .filter(({ lane }) => isOpen(lane.process) || ORDER.indexOf(lane.kind) <= ORDER.indexOf("running"));
  sorted.sort((one, other) => one.key.map((part, at) => part - other.key[at]).find(Boolean) ?? 0);
  for (const [at, { lane, index }] of sorted.entries()) {
    if (lane.process !== process) {
      process = lane.process;
      rows.push({
        top,
        height: 22,
        label: `${isOpen(process) ? "▾" : "▸"} ${processes[process].name}  ·  pid ${processes[process].pid}`,
        lane: null,
        process,
      });
      top += 24;
    }
    // The commands that were not timed share a row with their queue's first lane, and lie under it.
    const next = sorted[at + 1]?.lane;
    const isUnder =
      lane.kind === "untimed" && next?.kind === "running" && next.owner === lane.owner && next.process === process;
    rows.push({ top, height: HEIGHTS[lane.kind], label: isUnder ? "" : labelOf(lane), lane: index, process });
    if (isUnder) continue;
    // A queue's waiting lanes share one label.
    const isLastWaiting = lane.kind === "waiting" && next?.kind !== "waiting";
    top += HEIGHTS[lane.kind] + (isLastWaiting ? Math.max(2, 12 - 6 * lane.depth) : lane.kind === "waiting" ? 1 : 2);
  }
  return rows;
}
