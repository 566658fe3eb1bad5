// The totals of a range of time.

/** @import { Source, Total } from "./types.js" */
import { el, table } from "cltrace/dom.js";
import { number, seconds, time } from "cltrace/format.js";
import { link } from "cltrace/state.js";

const MAX_ROWS = 200;

/** @param {Total} total */
function timeOf({ total_ns: nanos, is_estimate: isEstimate, count, untimed }) {
  if (nanos === null) return "not timed";
  return `${isEstimate ? "~" : ""}${time(nanos)}${untimed ? ` in the ${number(count - untimed)} timed` : ""}`;
}

/** @param {string} heading @param {Total[]} totals */
function totalsTable(heading, totals) {
  const rows = totals.toSorted((one, other) => (other.total_ns ?? 0) - (one.total_ns ?? 0)).slice(0, MAX_ROWS);
  const cells = (/** @type {Total} */ total) => [
    [el("span", "mono", total.name), total.failures > 0 && el("span", "bad", ` ${number(total.failures)} failed`)],
    number(total.count),
    timeOf(total),
  ];
  return rows.length > 0 && table([heading, ">Count", ">Time"], rows.map(cells));
}

/** @param {Source} source @param {[number, number]} range */
export async function totalsView(source, [from, to]) {
  const totals = await source.totals(from, to);
  const note = !totals
    ? "This file has no totals for a range: cltrace view has."
    : totals.length > 0
      ? "The calls that began in this range, each counted whole, and the commands that they enqueued."
      : "No call began in this range.";
  return [
    el(
      "div",
      "spread",
      el("h2", "", `${time(to - from)}, from ${seconds(from)} s`),
      link({ from: `${from}ns`, to: `${to}ns`, row: "" }, "", "List its calls"),
    ),
    el("p", "faint", note),
    totalsTable("On the device", totals?.filter((total) => total.on_device) ?? []),
    totalsTable("Calls", totals?.filter((total) => !total.on_device) ?? []),
  ];
}
