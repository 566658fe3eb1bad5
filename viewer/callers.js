// The page of callers: a flame graph of the call tree, and a table of the lines that call OpenCL.

/** @import { Caller, Overview } from "./types.js" */
import { card, el } from "cltrace/dom.js";
import { ANY_PATH } from "cltrace/fields.js";
import { bytes, counted, number, percent, time } from "cltrace/format.js";
import { sortable } from "cltrace/sortable.js";
import { link, state, toList } from "cltrace/state.js";

/** A frame with less of the graph's width is not drawn. */
const MIN_SHARE = 0.003;

/** @typedef {{label: string, none: string, of: (caller: Caller) => number, text: (caller: Caller) => string}} Measure */

/** @type {Record<string, Measure>} */
const MEASURES = {
  host: {
    label: "Host time",
    none: "No call has returned",
    of: (row) => row.host_ns,
    text: (row) => time(row.host_ns),
  },
  device: {
    label: "Device time",
    none: "No command was timed",
    of: (row) => row.device_ns,
    text: (row) => (row.is_estimate ? "~" : "") + time(row.device_ns),
  },
  bytes: { label: "Bytes moved", none: "No bytes were moved", of: (row) => row.bytes, text: (row) => bytes(row.bytes) },
  peak: {
    label: "Memory at the peak",
    none: "No memory was held",
    of: (row) => row.peak_bytes,
    text: (row) => bytes(row.peak_bytes),
  },
};

/** @param {Caller[]} callers @param {Measure} measure */
const sum = (callers, measure) => callers.reduce((total, caller) => total + measure.of(caller), 0);

/**
 * A frame, with the frames that it has called below it.
 * @param {Caller} caller @param {string[]} outer The names of the frames above it. @param {Measure} measure
 * @param {number} ofParent What its parent's width stands for. @param {number} ofGraph @returns {HTMLElement}
 */
function flame(caller, outer, measure, ofParent, ofGraph) {
  const [path, value] = [[...outer, caller.name], measure.of(caller)];
  const title = `${caller.name}: ${measure.text(caller)}, ${percent(value / ofGraph)}`;
  const frame = path.join("\n");
  const changes = state.frame === frame || !caller.children ? toList({ caller: frame }) : { frame };
  const attributes = { class: !caller.has_stack ? "frame unknown" : "frame", title };
  return el(
    "div",
    { style: `width: ${(100 * value) / ofParent}%` },
    link(changes, attributes, caller.name, " ", el("span", "", measure.text(caller))),
    flames(caller.children ?? [], path, measure, value, ofGraph),
  );
}

/** @param {Caller[]} callers @param {string[]} outer @param {Measure} measure @param {number} ofParent @param {number} ofGraph */
function flames(callers, outer, measure, ofParent, ofGraph) {
  const wide = callers.filter((caller) => measure.of(caller) / ofGraph >= MIN_SHARE);
  wide.sort((one, other) => measure.of(other) - measure.of(one));
  return el(
    "div",
    "flames",
    wide.map((caller) => flame(caller, outer, measure, ofParent, ofGraph)),
  );
}

/** @param {Overview} overview */
function flameGraph({ callers: { tree }, run, qualifier }) {
  const chosen = Object.hasOwn(MEASURES, state.measure) ? state.measure : "host";
  const measure = MEASURES[chosen];
  /** The frames from the root to the one that the graph is zoomed to. @type {Caller[]} */
  const zoomed = [];
  for (const name of state.frame ? state.frame.split("\n") : []) {
    const next = (zoomed.length > 0 ? zoomed.at(-1)?.children : tree)?.find((caller) => caller.name === name);
    if (next) zoomed.push(next);
  }
  const [names, roots] = [zoomed.map((caller) => caller.name), zoomed.length > 0 ? zoomed.slice(-1) : tree];
  const total = sum(roots, measure);
  const isUnknown = chosen === "peak" && run.coverage.gaps.some((gap) => gap.kind === "filtered");
  const nothing = isUnknown ? "A filter hides who holds memory." : `${measure.none}${qualifier}.`;
  const choices = Object.entries(MEASURES).map(([key, { label }]) =>
    link({ measure: key }, { id: `measure:${key}`, "aria-current": key === chosen && "true" }, label),
  );
  const trail = zoomed.flatMap((caller, depth) => [
    " › ",
    link({ frame: names.slice(0, depth + 1).join("\n") }, "mono", caller.name),
  ]);
  return card(
    "Call tree",
    el("div", "choices", choices),
    zoomed.length > 0
      ? el(
          "div",
          "spread",
          el("p", "", link({ frame: "" }, "", "All"), trail),
          link(toList({ caller: names.join("\n") }), "", `List its ${counted(roots[0].calls, "call")}`),
        )
      : el(
          "p",
          "faint",
          "Each frame has those that it called below it. Click one to zoom to it, or an innermost one for its calls.",
        ),
    total > 0 ? flames(roots, names.slice(0, -1), measure, total, total) : el("p", "faint", nothing),
  );
}

/** @param {Overview} overview */
export function callersPage(overview) {
  const { table } = overview.callers;
  if (table.length === 0)
    return el(
      "div",
      "page",
      card("No callers", el("p", "faint", `The trace has no OpenCL call${overview.qualifier}.`)),
    );
  /** @type {import("./sortable.js").Column<Caller>[]} */
  const measures = Object.values(MEASURES).map(({ label, of, text }) => [
    label,
    of,
    (row) => (of(row) > 0 ? text(row) : "–"),
  ]);
  return el(
    "div",
    "page",
    flameGraph(overview),
    sortable("Callers", table, [
      ["Caller", (row) => row.name, (row) => link(toList({ caller: `${ANY_PATH}\n${row.name}` }), "mono", row.name)],
      ...measures,
      ["Calls", (row) => row.calls, (row) => number(row.calls)],
      ["Launches", (row) => row.launches, (row) => (row.launches > 0 ? number(row.launches) : "–")],
      ["Mostly in", (row) => row.function, (row) => el("span", "mono unbroken", row.function)],
    ]),
  );
}
