// Sortable tables of kernels, transfers and named ranges.

/** @import { Column } from "./sortable.js" */
/** @import { DeviceTime, Kernel, Overview, Spread } from "./types.js" */
import { el } from "cltrace/dom.js";
import { patternOf } from "cltrace/filter.js";
import { bytes, number, percent, sentence, time } from "cltrace/format.js";
import { sortable } from "cltrace/sortable.js";
import { link, toCall, toList, toTimeline } from "cltrace/state.js";

/** The width of the bar that starts at a duration. As in src/analyse/histogram.rs, each doubling has four. @param {number} start */
const barWidth = (start) => 2 ** (Math.floor(Math.log2(Math.max(start, 4))) - 2);

/** @param {Kernel} kernel @param {number} least @param {number} limit */
const toLaunches = (kernel, least, limit) => toList({ kernel: patternOf(kernel.name), ran: `${least}:${limit}` });

/** A kernel's bars lead to their launches. @param {DeviceTime} row @param {Kernel} [kernel] */
function histogram({ histogram: sent }, kernel) {
  if (sent.length === 0) return "–";
  // Rust sends each bar's upper end, and leaves out the empty ones.
  const [counts, last] = [new Map(sent), sent[sent.length - 1][0]];
  const [first, most] = [sent[0][0] - barWidth(sent[0][0] - 1), Math.max(...counts.values())];
  const bars = [];
  for (let least = first; least < last; least += barWidth(least)) {
    const limit = least + barWidth(least);
    const count = counts.get(limit) ?? 0;
    const title = `${number(count)} from ${time(least)} to ${time(limit)}`;
    const bar = el("span", { style: `height: ${count && Math.max(8, (100 * count) / most)}%` });
    bars.push(
      kernel && count > 0
        ? link(toLaunches(kernel, least, limit), { title, "aria-label": title }, bar)
        : el("div", { title }, bar),
    );
  }
  const axis = el(
    "div",
    { class: "axis", title: "The axis is logarithmic" },
    el("span", "", time(first)),
    el("span", "", time(last)),
  );
  return el("div", "histogram", el("div", "bars", bars), axis);
}

/** @param {Partial<DeviceTime>} row @param {number} nanos */
const ifTimed = (row, nanos) => (row.timed === 0 ? "–" : time(nanos));

/** @type {Column<Spread & Partial<DeviceTime>>[]} */
const TIMES = [
  ["Count", (row) => row.count, (row) => number(row.count)],
  ["Total", (row) => row.total_ns, (row) => (row.is_estimate ? "~" : "") + ifTimed(row, row.total_ns)],
  ["Median", (row) => row.median_ns, (row) => ifTimed(row, row.median_ns)],
  ["p99", (row) => row.p99_ns, (row) => ifTimed(row, row.p99_ns)],
];

/** @type {Column<Spread & Partial<DeviceTime>>} */
const MAX = ["Max", (row) => row.max_ns, (row) => ifTimed(row, row.max_ns)];

/** @param {Kernel} kernel */
const longestLink = (kernel) =>
  kernel.timed === 0
    ? "–"
    : link(toLaunches(kernel, kernel.max_ns, kernel.max_ns + 1), { title: "The longest launch" }, time(kernel.max_ns));

/** Leads to its first launch, and lists its calls. @param {Kernel} kernel */
export const kernelLink = (kernel) =>
  link({ ...toCall(kernel.first_start_ns), kernel: patternOf(kernel.name) }, "mono", kernel.name);

/** A range is no call, so this shows the time of its first run. @param {Spread & {name: string}} range */
const rangeLink = ({ name, first_start_ns: start, max_ns: longest }) =>
  link(toTimeline({ view: `${Math.max(0, start - longest)}:${start + 2 * longest + 200}` }), "mono", name);

/** @param {number|null} size @param {string} [suffix] */
const sizeOrDash = (size, suffix = "") => (size === null ? "–" : bytes(size) + suffix);

/** @param {Overview} overview */
export function kernelsPage({
  report: { kernels, transfers, ranges },
  commands_line: commands,
  kernel_notes: notes,
  qualifier,
}) {
  return el(
    "div",
    "page",
    el("p", "faint", commands ?? `The run enqueued no command${qualifier}.`),
    kernels.length > 0 &&
      sortable("Kernels", kernels, [
        ["Kernel", (row) => row.name, kernelLink],
        ...TIMES,
        ["Max", (row) => row.max_ns, longestLink],
        ["Durations", (row) => row.name, (row) => histogram(row, row)],
        ["Share", (row) => row.share, (row) => (row.timed === 0 ? "–" : percent(row.share))],
        ["In queue", (row) => row.queue_wait_ns, (row) => ifTimed(row, row.queue_wait_ns)],
        ["Local", (row) => row.local_bytes ?? 0, (row) => sizeOrDash(row.local_bytes)],
        ["Private", (row) => row.private_bytes ?? 0, (row) => sizeOrDash(row.private_bytes)],
      ]),
    notes.map((note) => el("p", "faint", sentence(note))),
    transfers.length > 0 &&
      sortable("Transfers", transfers, [
        [
          "Direction",
          (row) => row.direction,
          (row) => link(toCall(row.first_start_ns), "mono", `${row.direction}, ${row.size}`),
        ],
        ...TIMES,
        MAX,
        ["Durations", (row) => row.direction, histogram],
        ["Bytes", (row) => row.bytes, (row) => bytes(row.bytes)],
        ["Bandwidth", (row) => row.bytes_per_second ?? 0, (row) => sizeOrDash(row.bytes_per_second, "/s")],
      ]),
    ranges.length > 0 && sortable("Ranges", ranges, [["Range", (row) => row.name, rangeLink], ...TIMES, MAX]),
  );
}
