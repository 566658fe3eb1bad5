// The pages of errors and of leaks.

/** @import { State } from "./state.js" */
/** @import { Finding, Frame, Leak, Overview } from "./types.js" */
import { card, el, paginated, pairs } from "cltrace/dom.js";
import { counted, seconds } from "cltrace/format.js";
import { sourceView } from "cltrace/programs.js";
import { link, toCall, toPage } from "cltrace/state.js";

/** @param {number} time */
const showLink = (time) => link(toCall(time), "", "Show on the timeline");

/** @param {Frame[]} frames */
export const backtrace = (frames) =>
  pairs(
    frames.map(({ name, position, is_caller: isCaller, is_library: isLibrary }) => [
      name ?? "??",
      el(isCaller ? "strong" : "span", isLibrary && !isCaller ? "faint" : "", position),
    ]),
  );

/** A crash or a hang comes first, then errors, then warnings. @param {Overview} overview */
export function worstFirst({ errors, running }) {
  const rank = (/** @type {Finding} */ { fate, is_error: isError }) =>
    fate && (isError || fate === "running") ? 0 : isError ? 1 : 2;
  return [...errors, ...running].sort((one, other) => rank(one) - rank(other));
}

/** @param {string} text @param {string|null} help */
export const cause = (text, help) => [el("p", "", text), help && el("p", "help", el("strong", "", "Help: "), help)];

/**
 * The known causes of a finding.
 * @param {Finding} finding @param {Overview} overview @param {(time: number) => Partial<State>} toRelated How to go to a call that it names.
 */
export function explanation(finding, overview, toRelated) {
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
      link({ ...toPage("programs"), program: String(program) }, "", "Show the whole source and log"),
    ...finding.notes.map((note) =>
      el("p", "faint", note.text, " ", note.start_ns !== null && link(toRelated(note.start_ns), "", "show")),
    ),
    first && el("p", "", "This follows from an earlier failure: ", link(toRelated(first.start_ns), "", first.headline)),
  ];
}

/** @param {Finding} finding @param {Overview} overview */
function findingCard(finding, overview) {
  const title = el("div", "spread", el("h2", "", finding.headline), showLink(finding.start_ns));
  return el(
    "section",
    `card stack ${finding.is_error ? "error" : "warning"}`,
    title,
    explanation(finding, overview, toCall),
    backtrace(finding.backtrace),
  );
}

/** @param {Overview} overview */
export function errorsPage(overview) {
  const list = (/** @type {Finding[]} */ findings) => paginated(findings, (finding) => findingCard(finding, overview));
  /** @param {string|null} line @param {Finding[]} findings */
  const folded = (line, findings) => line && el("details", "card", el("summary", "", line), list(findings));
  return el(
    "div",
    "page",
    overview.run.coverage.is_whole
      ? overview.errors.length === 0 &&
          card("No errors", el("p", "faint", "No call failed, and none broke a rule that cltrace checks."))
      : card(overview.errors_verdict),
    list(worstFirst(overview)),
    folded(overview.possible_hazards_line, overview.possible_hazards),
    folded(overview.probes_line, overview.probes),
  );
}

/** @param {Leak} leak */
function leakCard(leak) {
  const when =
    leak.count > 1 ? `from ${seconds(leak.start_ns)} s to ${seconds(leak.end_ns)} s` : `at ${seconds(leak.start_ns)} s`;
  return el(
    "section",
    `card stack ${leak.is_growth && leak.is_proven ? "error" : "warning"}`,
    el(
      "div",
      "spread",
      el("h2", "", `${leak.label[0].toUpperCase()}${leak.label.slice(1)}: ${leak.headline}`),
      showLink(leak.start_ns),
    ),
    el("p", "faint", `${leak.first}${leak.count > 1 ? " and later ones" : ""}, made ${when}`),
    backtrace(leak.backtrace),
    leak.retains.map((retain) =>
      el("p", "faint", `Retained ${counted(retain.count, "time")} by ${retain.name} at ${retain.caller}`),
    ),
  );
}

/** @param {Overview} overview */
export function leaksPage({ leaks, leaks_verdict: verdict, leaks_caveat: caveat, run }) {
  const isWhole = run.coverage.is_whole;
  if (run.coverage.gaps.some((gap) => gap.kind === "preview"))
    return el("div", "page", card("Not known yet", el("p", "faint", "Leaks are known once the whole trace is read.")));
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
