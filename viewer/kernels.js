// Sortable tables of kernels, transfers and named ranges.

/** @import { Child } from "./dom.js" */
/** @import { DeviceTime, Overview, Spread } from "./types.js" */
import { button, card, el, table } from "cltrace/dom.js";
import { bytes, number, percent, time } from "cltrace/format.js";
import { linkToTimeline, state, update } from "cltrace/state.js";

const MAX_ROWS = 500;

/** A heading, the value to sort by, and the cell. @template Row @typedef {[string, (row: Row) => string|number, (row: Row) => Child]} Column */

/** @template Row @param {string} title @param {Row[]} rows @param {Column<Row>[]} columns */
function sortable(title, rows, columns) {
  const [sortedTable, heading, direction] = state.sort.split(":");
  const sorted = [...rows];
  const key = sortedTable === title ? columns.find(([name]) => name === heading)?.[1] : undefined;
  if (key)
    sorted.sort(
      (one, other) =>
        (key(one) < key(other) ? -1 : Number(key(one) > key(other))) * (direction === "ascending" ? 1 : -1),
    );
  const heads = columns.map(([name, value]) => {
    const [isSorted, isNumber] = [sortedTable === title && heading === name, typeof value(rows[0]) === "number"];
    const next = (isSorted ? direction === "descending" : !isNumber) ? "ascending" : "descending";
    return el(
      "th",
      { class: isNumber && "number", "aria-sort": isSorted && direction },
      button(name, () => update({ sort: `${title}:${name}:${next}` })),
    );
  });
  return card(
    title,
    table(
      heads,
      sorted.slice(0, MAX_ROWS).map((row) => columns.map(([, , cell]) => cell(row))),
    ),
    rows.length > MAX_ROWS && el("p", "faint", `The first ${MAX_ROWS} of ${number(rows.length)} in this order.`),
  );
}

/** Rust sends four bars for each power of two, and leaves out the empty ones. @param {DeviceTime} row */
function histogram({ histogram: bars }) {
  if (bars.length === 0) return "–";
  const slot = (/** @type {number} */ end) => Math.round(4 * Math.log2(end));
  const [first, last] = [slot(bars[0][0]), slot(bars[bars.length - 1][0])];
  const counts = Array(last - first + 1).fill(0);
  for (const [end, count] of bars) counts[slot(end) - first] += count;
  const [most, label] = [
    Math.max(...counts),
    `${time(bars[0][0])} to ${time(bars[bars.length - 1][0])}, on a logarithmic axis`,
  ];
  return el(
    "div",
    { class: "histogram", role: "img", title: label, "aria-label": label },
    counts.map((count) => el("span", { style: `height: ${count && Math.max(8, (100 * count) / most)}%` })),
  );
}

/** @type {Column<Spread & Partial<DeviceTime>>[]} */
const TIMES = [
  ["Count", (row) => row.count, (row) => number(row.count)],
  [
    "Total",
    (row) => row.total_ns,
    (row) => (row.timed === 0 ? "–" : `${row.is_estimate ? "~" : ""}${time(row.total_ns)}`),
  ],
  ["Median", (row) => row.median_ns, (row) => (row.timed === 0 ? "–" : time(row.median_ns))],
  ["p99", (row) => row.p99_ns, (row) => (row.timed === 0 ? "–" : time(row.p99_ns))],
  ["Max", (row) => row.max_ns, (row) => (row.timed === 0 ? "–" : time(row.max_ns))],
];

/** @param {string} label @param {Spread} row @param {string} [kernel] */
export const linkToFirst = (label, row, kernel) =>
  el("a", { class: "mono", href: linkToTimeline({ at: String(row.first_start_ns), kernel }) }, label);

/** @param {number|null} size @param {string} [suffix] */
const sizeOrDash = (size, suffix = "") => (size === null ? "–" : bytes(size) + suffix);

/** @param {Overview} overview */
export function kernelsPage({ report: { kernels, transfers, ranges }, commands_line: commands }) {
  return el(
    "div",
    "page",
    el("p", "faint", commands ?? "The run enqueued no command."),
    kernels.length > 0 &&
      sortable("Kernels", kernels, [
        ["Kernel", (row) => row.name, (row) => linkToFirst(row.name, row, row.name)],
        ...TIMES,
        ["Share", (row) => row.share, (row) => percent(row.share)],
        ["In queue", (row) => row.queue_wait_ns, (row) => (row.timed ? time(row.queue_wait_ns) : "–")],
        ["Local", (row) => row.local_bytes ?? 0, (row) => sizeOrDash(row.local_bytes)],
        ["Private", (row) => row.private_bytes ?? 0, (row) => sizeOrDash(row.private_bytes)],
        ["Durations", (row) => row.name, histogram],
      ]),
    transfers.length > 0 &&
      sortable("Transfers", transfers, [
        ["Direction", (row) => row.direction, (row) => linkToFirst(`${row.direction}, ${row.size}`, row)],
        ...TIMES,
        ["Bytes", (row) => row.bytes, (row) => bytes(row.bytes)],
        ["Bandwidth", (row) => row.bytes_per_second ?? 0, (row) => sizeOrDash(row.bytes_per_second, "/s")],
        ["Durations", (row) => row.direction, histogram],
      ]),
    ranges.length > 0 &&
      sortable("Ranges", ranges, [["Range", (row) => row.name, (row) => linkToFirst(row.name, row)], ...TIMES]),
  );
}
