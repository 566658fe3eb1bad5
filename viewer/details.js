// What is selected: a call with its command, an object's history, or a range's totals.

/** @import { CallDetail, Overview, Selection, Source } from "./types.js" */
import { lineView } from "cltrace/calls.js";
import { el, fill, pairs } from "cltrace/dom.js";
import { backtrace, cause, explanation } from "cltrace/findings.js";
import { callerIn, counted, framesOf, number, seconds, time } from "cltrace/format.js";
import { link, parseRange, state, toSelection } from "cltrace/state.js";
import { totalsView } from "cltrace/totals.js";

const RANGE_REST_MS = 100;

/** Makes a link of the name of each of the call's objects. @param {string} text @param {CallDetail} call @param {Overview} overview */
function withLinks(text, call, { timeline: { lanes } }) {
  return text.split(/\b([a-z_]+#\d+)/).map((part) => {
    const [, made] = call.objects.find(([id]) => id === part) ?? [];
    const object = `${lanes[call.span_id.lane].process}:${made}:${part}`;
    return made === undefined ? part : link({ object }, { title: "Its history" }, part);
  });
}

/** The findings that are about whatever began at this time. @param {Overview} overview @param {number} start */
const findingsAt = ({ errors, running, probes, possible_hazards: possible }, start) =>
  [...errors, ...running, ...probes, ...possible].filter(
    (finding) => finding.start_ns === start || finding.other?.start_ns === start,
  );

/** @param {number} start */
const toRelated = (start) => ({ at: String(start), seek: "show" });

/** @param {import("./types.js").Finding} finding @param {Overview} overview @param {boolean} isOther Its other call is selected. */
const findingView = (finding, overview, isOther = false) => [
  finding.kind !== "failed" && el("strong", finding.is_error ? "bad" : "warn", finding.headline),
  isOther &&
    el(
      "p",
      "",
      "This is the other call of that finding. What follows is said of ",
      link(toRelated(finding.start_ns), "", "its own call"),
      ".",
    ),
  ...explanation(finding, overview, toRelated),
];

/** A repeat of a failure has no finding of its own, and may borrow that of the first. @param {CallDetail} call @param {Overview} overview */
function diagnosis(call, overview) {
  const own = findingsAt(overview, call.span_id.time);
  if (own.length > 0)
    return own.flatMap((finding) => findingView(finding, overview, finding.start_ns !== call.span_id.time));
  if (call.causes.length > 0 || !call.is_failed) return call.causes.flatMap(([text, help]) => cause(text, help));
  const first = [...overview.errors, ...overview.probes].find(
    (finding) =>
      finding.name === call.name &&
      finding.status === call.status_code &&
      callerIn(finding.backtrace) === callerIn(framesOf(overview.timeline, call.tag)),
  );
  return first ? findingView(first, overview) : [];
}

/** @param {Selection} selection @param {Overview} overview */
function commandLine({ call, command }, { timeline: { lanes } }) {
  if (!command) return null;
  const { name } = lanes[command.span_id.lane];
  if (command.duration_ns === null) return el("p", "", `Its command, in ${name}, was not timed.`);
  const delay = time(Math.max(0, command.span_id.time - call.span_id.time));
  return el("p", "", `Its command ran for ${time(command.duration_ns)} in ${name}, starting ${delay} later.`);
}

/** Each event, with a link to the call that made it if the source has that. @param {CallDetail} call @param {Overview} overview @param {Source} source */
async function waitList(call, overview, source) {
  if (call.awaited_count === 0) return [];
  const makers = await source.locate(call.awaited.map((event) => event.start_ns ?? 0));
  const rows = pairs(
    call.awaited.map(({ event, is_user_event: isUserEvent }, index) => {
      const maker = makers[index]?.call;
      const tag = maker && overview.timeline.tags[maker.tag];
      const label = isUserEvent ? "a user event" : tag?.kernel ? `kernel ${tag.kernel}` : (tag?.name ?? "a command");
      return [event, maker ? link(toSelection(maker.span_id), "", label) : label];
    }),
  );
  const more = call.awaited_count - call.awaited.length;
  return [el("h3", "", "Waits for"), rows, more > 0 && el("p", "faint", `and ${number(more)} more`)];
}

/** @param {Selection} selection @param {Overview} overview @param {Source} source */
async function callView(selection, overview, source) {
  const [{ call }, frames] = [selection, framesOf(overview.timeline, selection.call.tag)];
  const fields = (/** @type {[string, string][]} */ all) =>
    pairs(all.map(([name, value]) => [name, withLinks(value, call, overview)]));
  const duration = call.duration_ns === null ? "" : `, for ${time(call.duration_ns)}`;
  return [
    el(
      "div",
      "spread",
      el("h2", "", call.name),
      el("strong", call.is_failed ? "bad" : "good", call.duration_ns === null ? "did not return" : call.status),
    ),
    el("p", "mono", callerIn(frames)),
    el("p", "faint", `at ${seconds(call.span_id.time)} s${duration}, on thread ${call.tid} of process ${call.pid}`),
    commandLine(selection, overview),
    ...diagnosis(call, overview),
    ...(await waitList(call, overview, source)),
    ...(call.kernel
      ? [el("h3", "", "Kernel"), el("div", "stack tight", el("strong", "mono", call.kernel), fields(call.kernel_args))]
      : []),
    ...(call.uses.length > 0
      ? [el("h3", "", "Memory"), pairs(call.uses.map(([id, use]) => [withLinks(id, call, overview), use]))]
      : []),
    el("h3", "", "Arguments"),
    fields(call.args),
    el("h3", "", frames.length > 1 ? "Backtrace" : "Call site"),
    backtrace(frames),
  ];
}

/** @param {Selection|null} selection @param {Overview} overview @param {Source} source */
async function historyView(selection, overview, source) {
  const [process, made, object] = state.object.split(":");
  const { total, rows } = await source.history(Number(process), object, Number(made));
  const lines = rows.map((line) => {
    const [, use] = line.uses.find(([id]) => id === object) ?? [];
    const note = use && el("div", /write/.test(use) ? "use write" : "use", use);
    return el("div", "", lineView(line, overview, selection?.call.span_id ?? null), note);
  });
  const gap = total > rows.length ? [el("p", "faint", `… ${number(total - rows.length)} more …`)] : [];
  const heading = `${object}: ${counted(total, "call")}${source.lacksCalls ? " in this file" : overview.qualifier}`;
  return [
    el("div", "spread", el("h2", "", heading), link({ object: "" }, "", "Back to the call")),
    source.lacksCalls && el("p", "warn", "This file leaves calls out. cltrace view has the whole history."),
    el(
      "div",
      { class: "history", role: "listbox", "aria-label": `History of ${object}` },
      lines.slice(0, rows.length / 2),
      gap,
      lines.slice(rows.length / 2),
    ),
  ];
}

/** @param {Overview} overview @param {Source} source */
function emptyView(overview, source) {
  const start = Number(state.at.split(":").at(-1) || NaN);
  if (Number.isNaN(start))
    return [el("p", "faint", "Click a call or a command for its details, or drag over the timeline for totals.")];
  const findings = findingsAt(overview, start).flatMap((finding) => findingView(finding, overview));
  const reason = source.lacksCalls
    ? "This file has no details of that call: cltrace view has."
    : `No call begins at ${seconds(start)} s${overview.qualifier}.`;
  return findings.length > 0 ? findings : [el("p", "faint", reason)];
}

/** @param {Overview} overview @param {Source} source */
export function detailsPanel(overview, source) {
  const element = el("section", { class: "details stack", "aria-label": "Details", tabindex: "0" });
  /** @type {Selection|null} */
  let selection = null;
  /** How far each object's history was scrolled, for when Back returns to it. @type {Map<string, number>} */
  const scrolls = new Map();
  let [shownObject, requests] = ["", 0];

  /** @param {string} object */
  async function content(object) {
    const range = parseRange(state.range);
    if (object) return historyView(selection, overview, source);
    if (range) return totalsView(source, range);
    return selection ? callView(selection, overview, source) : emptyView(overview, source);
  }

  async function render() {
    const [{ object }, request] = [state, (requests += 1)];
    element.ariaBusy = "true";
    // Totals are slow to get, so a range that is being dragged must rest first.
    if (state.range) await new Promise((resolve) => setTimeout(resolve, RANGE_REST_MS));
    const children = request === requests && (await content(object));
    if (request !== requests) return;
    if (shownObject) scrolls.set(shownObject, element.scrollTop);
    fill(element, children).scrollTop = scrolls.get(object) ?? 0;
    [shownObject, element.ariaBusy] = [object, "false"];
  }
  return {
    element,
    /** @param {Selection|null} chosen */
    show(chosen) {
      selection = chosen;
      render();
    },
  };
}
