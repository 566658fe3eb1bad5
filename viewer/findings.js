// The pages of errors and of leaks.

/** @import { Finding, Leak, Location, Overview } from "./types.js" */
import { card, el, paginated, pairs } from "cltrace/dom.js";
import { counted, seconds, position, site } from "cltrace/format.js";
import { sourceView } from "cltrace/programs.js";
import { link, linkToTimeline } from "cltrace/state.js";

/** @param {number} time @param {string} label */
export const toTimeline = (time, label = "Show on the timeline") =>
  el("a", { href: linkToTimeline({ at: String(time) }) }, label);

/** @param {Location[]} frames */
export const backtrace = (frames) => pairs(frames.map((frame) => [frame.function ?? "??", position(frame)]));

/** @param {string} text @param {string|null} help */
export const cause = (text, help) => [el("p", "", text), help && el("p", "help", el("strong", "", "Help: "), help)];

/** The known causes of a finding. @param {Finding} finding @param {Overview} overview */
export function explanation(finding, overview) {
  const program = overview.programs.findIndex((program) => program.start_ns === finding.start_ns);
  const errors = finding.builds
    .flatMap((build) => build.diagnostics)
    .filter((diagnostic) => diagnostic.is_error)
    .slice(0, 5);
  const first = overview.errors[finding.follows ?? -1];
  return [
    ...finding.causes.flatMap(({ text, help }) => cause(text, help)),
    finding.possible_causes.length > 0 && el("p", "", "The recorded values prove no cause. It can be that:"),
    finding.possible_causes.length > 0 &&
      el(
        "ul",
        "",
        finding.possible_causes.map((text) => el("li", "", text)),
      ),
    ...errors.map((error) => error.source_line !== null && sourceView([error.source_line], [error], error.line)),
    errors.length === 0 && finding.builds.length > 0 && el("pre", "help", finding.builds[0].log.slice(0, 2000)),
    finding.builds.length > 0 &&
      program >= 0 &&
      el("a", { href: link({ tab: "programs", program: String(program) }) }, "Show the whole source and log"),
    ...finding.notes.map((note) =>
      el("p", "faint", note.text, " ", note.start_ns !== null && toTimeline(note.start_ns, "show")),
    ),
    first && el("p", "", "This follows from an earlier failure: ", toTimeline(first.start_ns, first.headline)),
  ];
}

/** @param {Finding} finding @param {Overview} overview */
function findingCard(finding, overview) {
  const title = el("div", "spread", el("h2", "", finding.headline), toTimeline(finding.start_ns));
  return el(
    "section",
    `card stack ${finding.is_error ? "error" : "warning"}`,
    title,
    explanation(finding, overview),
    backtrace(finding.backtrace),
  );
}

/** @param {Overview} overview */
export function errorsPage(overview) {
  const list = (/** @type {Finding[]} */ findings) => paginated(findings, (finding) => findingCard(finding, overview));
  return el(
    "div",
    "page",
    overview.errors.length === 0 && overview.run.coverage.is_whole
      ? card("No errors", el("p", "faint", "No call failed, and none broke a rule that cltrace checks."))
      : [!overview.run.coverage.is_whole && card(overview.errors_verdict), list(overview.errors)],
    list(overview.running),
    overview.probes_line && el("details", "card", el("summary", "", overview.probes_line), list(overview.probes)),
  );
}

/** @param {Leak} leak */
function leakCard(leak) {
  const when =
    leak.count > 1 ? `from ${seconds(leak.start_ns)} s to ${seconds(leak.end_ns)} s` : `at ${seconds(leak.start_ns)} s`;
  return el(
    "section",
    `card stack ${leak.is_growth ? "error" : "warning"}`,
    el(
      "div",
      "spread",
      el("h2", "", `${leak.label[0].toUpperCase()}${leak.label.slice(1)}: ${leak.headline}`),
      toTimeline(leak.start_ns),
    ),
    el("p", "faint", `${leak.first}${leak.count > 1 ? " and later ones" : ""}, made ${when}`),
    backtrace(leak.backtrace),
    leak.retains.map((retain) =>
      el("p", "faint", `Retained ${counted(retain.count, "time")} by ${retain.name} at ${site(retain.site)}`),
    ),
  );
}

/** @param {Overview} overview */
export function leaksPage({ leaks, leaks_verdict: verdict, leaks_caveat: caveat, run }) {
  const isWhole = run.coverage.is_whole;
  return el(
    "div",
    "page",
    (!isWhole || caveat) && card(verdict, caveat && el("p", "faint", caveat)),
    paginated(leaks, leakCard),
    isWhole &&
      leaks.length === 0 &&
      card("No leaks", el("p", "faint", "The program released every object that it made.")),
  );
}
