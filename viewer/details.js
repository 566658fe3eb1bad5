// What is selected: a call with its command, an object's history, or a range's totals.

/** @import { Overview, Selection, Source } from "./types.js" */
import { lineView } from "cltrace/calls.js";
import { el, fill, oneAtATime, pairs, table } from "cltrace/dom.js";
import { backtrace, cause, explanation } from "cltrace/findings.js";
import { counted, seconds, number, position, time } from "cltrace/format.js";
import { link, state, parseRange } from "cltrace/state.js";

/** @param {Selection} selection @param {Overview} overview */
function callView({ call, command, flows }, overview) {
  const { lanes } = overview.timeline;
  /** Makes a link of each object's name. @param {string} text */
  const linked = (text) =>
    text.split(/\b([a-z_]+#\d+)/).map((part) => {
      const [, made] = call.objects.find(([id]) => id === part) ?? [];
      return made === undefined
        ? part
        : el(
            "a",
            { href: link({ object: `${lanes[call.span_id.lane].process}:${made}:${part}` }), title: "Its history" },
            part,
          );
    });
  const fields = (/** @type {[string, string][]} */ all) => pairs(all.map(([name, value]) => [name, linked(value)]));
  const findings = [...overview.errors, ...overview.probes];
  const exact = findings.find((finding) => finding.start_ns === call.span_id.time && finding.name === call.name);
  const similar = findings.find(
    (finding) =>
      call.is_failed &&
      finding.name === call.name &&
      finding.status === call.status_code &&
      position(finding.backtrace[0]) === position(call.backtrace[0]),
  );
  const finding = exact ?? (call.causes.length === 0 ? similar : undefined);
  const awaited = flows.filter((flow) => flow.is_wait && flow.to.time === command?.[0].time).length;
  return [
    el(
      "div",
      "spread",
      el("h2", "", call.name),
      el("strong", call.is_failed ? "bad" : "good", call.duration_ns === null ? "did not return" : call.status),
    ),
    el(
      "p",
      "faint",
      `at ${seconds(call.span_id.time)} s${call.duration_ns === null ? "" : `, for ${time(call.duration_ns)}`}, on thread ${call.tid} of process ${call.pid}`,
    ),
    command &&
      el(
        "p",
        "",
        `Its command ran for ${time(command[1])} on ${lanes[command[0].lane].name}, starting ${time(command[0].time - call.span_id.time)} later`,
        awaited > 0 ? `, after the ${counted(awaited, "command")} in its wait list.` : ".",
      ),
    exact && exact.kind !== "failed" && el("strong", exact.is_error ? "bad" : "warn", exact.headline),
    ...(finding ? explanation(finding, overview) : call.causes.flatMap(([text, help]) => cause(text, help))),
    ...(call.kernel_args.length > 0
      ? [el("h3", "", "Kernel"), el("div", "stack tight", el("strong", "mono", call.kernel), fields(call.kernel_args))]
      : []),
    el("h3", "", call.backtrace.length > 1 ? "Backtrace" : "Call site"),
    backtrace(call.backtrace),
    el("h3", "", "Arguments"),
    fields(call.args),
  ];
}

/** @param {Source} source @param {Selection|null} selection */
async function historyView(source, selection) {
  const [process, made, object] = state.object.split(":");
  const { total, rows } = await source.history(Number(process), object, Number(made));
  const lines = rows.map((line) => lineView(line, selection?.call.span_id ?? null));
  const gap = total > rows.length ? [el("p", "faint", `… ${number(total - rows.length)} more …`)] : [];
  return [
    el(
      "div",
      "spread",
      el("h2", "", `${object}: ${counted(total, "call")}`),
      el("a", { href: link({ object: "" }) }, "Back to the call"),
    ),
    el(
      "div",
      { role: "listbox", "aria-label": `History of ${object}` },
      lines.slice(0, rows.length / 2),
      gap,
      lines.slice(rows.length / 2),
    ),
  ];
}

/** @param {Source} source @param {[number, number]} range */
async function totalsView(source, [from, to]) {
  const totals = await source.totals(from, to);
  const part = (/** @type {string} */ heading, /** @type {boolean} */ onDevice) => {
    const rows = totals?.filter((total) => total.on_device === onDevice).slice(0, 200) ?? [];
    return (
      rows.length > 0 &&
      table(
        [heading, ">Count", ">Time"],
        rows.map(({ name, count, failures, total_ns: nanos }) => [
          [el("span", "mono", name), failures > 0 && el("span", "bad", ` ${number(failures)} failed`)],
          number(count),
          time(nanos),
        ]),
      )
    );
  };
  return [
    el(
      "div",
      "spread",
      el("h2", "", `${time(to - from)}, from ${seconds(from)} s`),
      el("a", { href: link({ from: `${from}ns`, to: `${to}ns` }) }, "List its calls"),
    ),
    part("On the device", true),
    part("Calls", false),
    !totals?.length &&
      el("p", "faint", totals ? "Nothing happens here." : "This file has no totals for a range: cltrace view has."),
  ];
}

/** @param {Overview} overview @param {Source} source */
export function detailsPanel(overview, source) {
  const element = el("section", { class: "details stack", "aria-label": "Details", tabindex: "0" });
  /** @type {Selection|null} */
  let selection = null;
  const render = oneAtATime(async () => {
    const range = parseRange(state.range);
    const hint = state.at
      ? "This file has no details of that call: cltrace view has."
      : "Click a call or a command for its details, or drag over the timeline for totals.";
    if (state.object) fill(element, await historyView(source, selection));
    else if (range) fill(element, await totalsView(source, range));
    else fill(element, selection ? callView(selection, overview) : el("p", "faint", hint));
  });
  return {
    element,
    /** @param {Selection|null} chosen */
    show(chosen) {
      selection = chosen;
      render();
    },
  };
}
