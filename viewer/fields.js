// The fields above the list of calls.

/** @import { Filter, Overview } from "./types.js" */
import { button, el, fill } from "cltrace/dom.js";
import { suggestion, unmatched } from "cltrace/filter.js";
import { time } from "cltrace/format.js";
import { navigate, parseRange, state, update } from "cltrace/state.js";

const FIELDS = /** @type {const} */ ([
  ["function", "function"],
  ["kernel", "kernel"],
  ["thread", "tid"],
  ["process", "pid"],
  ["from", "from"],
  ["to", "to"],
]);
export const FILTER_KEYS = [...FIELDS.map(([key]) => key), "failed", "ran", "caller"];
/** The filter `caller` is a path in the call tree, with a name on each line. After this, it is one caller anywhere. */
export const ANY_PATH = "*";

/** The tags of the calls that pass the filter `caller`. @param {Overview} overview */
function tagsOfCaller({ timeline: { backtraces } }) {
  const wanted = state.caller.split("\n");
  const passing = backtraces.stacks.map(({ path }) => {
    const names = path.map((name) => backtraces.names[name]);
    return wanted[0] === ANY_PATH ? names.at(-1) === wanted[1] : wanted.every((name, depth) => names[depth] === name);
  });
  return backtraces.by_tag.flatMap((stack, tag) => (passing[stack ?? -1] ? tag : []));
}

/** @param {Overview} overview @returns {Filter} */
export function currentFilter(overview) {
  const { function: name, kernel, thread, process, from, to } = state;
  const tags = state.caller ? tagsOfCaller(overview) : null;
  return {
    function: name,
    kernel,
    thread,
    process,
    from,
    to,
    failed: Boolean(state.failed),
    ran: parseRange(state.ran),
    tags,
  };
}

/** What the command line would say of a name that matches nothing. @param {Overview} overview @param {boolean} isEmpty Whether no call passes. */
export function filterHint({ function_names: functions, timeline }, isEmpty) {
  const wrongFunction = unmatched(state.function, functions);
  if (wrongFunction) return `no OpenCL function matches${suggestion(wrongFunction, functions)}`;
  // A kernel also has a symbol, which the page does not know. So a pattern is wrong only if nothing passes.
  const kernels = isEmpty ? [...new Set(timeline.tags.flatMap((tag) => tag.kernel ?? []))] : [];
  const wrongKernel = isEmpty && unmatched(state.kernel, kernels);
  return wrongKernel && `${wrongKernel} matches no kernel${suggestion(wrongKernel, kernels)}`;
}

/** The filters that only links set. @returns {[string, string][]} */
function chips() {
  const [least, limit] = parseRange(state.ran) ?? [];
  /** @type {[string, string|false][]} */
  const all = [
    [
      "ran",
      least !== undefined &&
        limit !== undefined &&
        `ran for ${time(least)}${limit > least + 1 ? ` to ${time(limit)}` : ""}`,
    ],
    ["caller", state.caller && `from ${state.caller.split("\n").at(-1)}`],
  ];
  return all.flatMap(([key, label]) => (label ? [[key, label]] : []));
}

/** @param {HTMLElement} status */
export function filterBar(status) {
  const inputs = FIELDS.map(([key, hint], index) => {
    const input = el("input", {
      type: "search",
      name: key,
      placeholder: hint,
      "aria-label": hint,
      class: index < 2 && "wide",
    });
    input.addEventListener("input", () => update({ [key]: input.value, row: "" }));
    return input;
  });
  const [failed, set] = [el("input", { type: "checkbox", name: "failed" }), el("span", "chips")];
  failed.addEventListener("change", () => update({ failed: failed.checked ? "1" : "", row: "" }));
  return {
    element: el("div", "filters", inputs, el("label", "", failed, " failed"), set, status),
    showState() {
      for (const [index, [key]] of FIELDS.entries())
        if (inputs[index].value !== state[key]) inputs[index].value = state[key];
      failed.checked = Boolean(state.failed);
      fill(
        set,
        chips().map(([key, label]) => button(`${label} ×`, () => navigate({ [key]: "", row: "" }))),
      );
    },
  };
}
