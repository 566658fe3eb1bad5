// The first page: what ran, how it ended, what failed, and where the time went.

/** @import { Overview } from "./types.js" */
import { card, el, swatch, table } from "cltrace/dom.js";
import { bytes, counted, number, percent, site, time } from "cltrace/format.js";
import { linkToFirst } from "cltrace/kernels.js";
import { minimap } from "cltrace/minimap.js";
import { link, linkToTimeline } from "cltrace/state.js";

const TOP = 5;

/** Each part of the wall time has a colour, and functions that show it. @type {[RegExp, string, string][]} */
const PARTS = [
  [/building/, "build", "clBuildProgram,clCompileProgram,clLinkProgram"],
  [/first launch/, "queued", "clEnqueueNDRangeKernel"],
  [/busy/, "launch", "clFinish,clWaitForEvents,clEnqueueRead*,clEnqueueMap*"],
  [/untimed/, "transfer", "clFinish,clWaitForEvents,clEnqueueRead*,clEnqueueMap*"],
  [/idle/, "wait", "clFinish,clWaitForEvents,clEnqueueRead*,clEnqueueMap*"],
  [/other/, "other", ""],
];

/** @param {Overview} overview */
function summary({ run, deaths, report, processes, timeline }) {
  const figure = (/** @type {string} */ value, /** @type {string} */ label, style = "") =>
    el("div", "", el("strong", style, value), el("span", "faint", label));
  const strip = minimap(timeline, (from, to) => {
    location.hash = linkToTimeline(
      from < to ? { view: `${Math.round(from)}:${Math.round(to)}` } : { at: String(Math.round(from)) },
    );
  });
  return el(
    "section",
    "card stack",
    el("h1", "", run.command),
    el(
      "p",
      "",
      el("span", run.status === 0 && deaths.length === 0 ? "good" : "bad", `It ${run.ending}.`),
      deaths.map((line) => el("span", "bad", ` ${line}.`)),
      report.devices.length > 0 && ` It ran on ${report.devices.join(" and ")}.`,
    ),
    report.calls === 0
      ? [el("h2", "", "The trace has no OpenCL call"), ...run.findings.map((line) => el("p", "faint", line))]
      : [
          el(
            "div",
            "figures",
            figure(time(report.span_ns), "first call to last"),
            figure(number(report.calls), processes.length > 1 ? `calls in ${processes.length} processes` : "calls"),
            figure(number(report.commands.total), "device commands"),
            figure(bytes(report.peak_memory_bytes), "peak device memory"),
          ),
          strip.canvas,
          el(
            "p",
            "faint",
            swatch("other"),
            "host in OpenCL calls \u2003",
            swatch("launch"),
            "device at work \u2003",
            el("span", "bad", "▼"),
            " failed call \u2003 Click or drag to open the timeline there.",
          ),
        ],
  );
}

/** @param {Overview} overview */
function failures({ run, errors, errors_verdict: verdict, leaks, probes_line: probes }) {
  const items = errors
    .slice(0, TOP)
    .map((finding) =>
      el(
        "a",
        { class: "item", href: linkToTimeline({ at: String(finding.start_ns) }) },
        el(
          "div",
          "spread",
          el("strong", finding.is_error ? "bad" : "warn", finding.headline),
          el("span", "mono faint", site(finding.backtrace[0])),
        ),
        finding.causes[0]?.text,
      ),
    );
  const byStatus = [
    ...Map.groupBy(
      errors.filter((finding) => finding.status_name),
      (finding) => finding.status_name,
    ),
  ];
  const growth = leaks
    .filter((leak) => leak.is_growth)
    .slice(0, 2)
    .map((leak) =>
      el(
        "a",
        { class: "item", href: linkToTimeline({ at: String(leak.start_ns) }) },
        el("div", "spread", el("strong", "warn", leak.headline), el("span", "mono faint", site(leak.backtrace[0]))),
      ),
    );
  if (items.length + growth.length === 0)
    return el(
      "section",
      "card",
      run.coverage.is_whole ? el("strong", "good", "No errors.") : el("strong", "warn", `${verdict}.`),
      probes && el("span", "faint", ` ${probes}.`),
    );
  return card(
    "What went wrong",
    !run.coverage.is_whole && el("p", "warn", `${verdict}.`),
    el("div", "", items, growth),
    errors.length > TOP &&
      el(
        "p",
        "faint",
        byStatus
          .map(
            ([status, findings]) => `${status} × ${number(findings.reduce((sum, finding) => sum + finding.count, 0))}`,
          )
          .join(", "),
      ),
    errors.length > 0 && el("a", { href: link({ tab: "errors" }) }, `${counted(errors.length, "finding")}, explained`),
  );
}

/** @param {Overview} overview */
function wallTime({ wall, report, processes }) {
  const parts = wall.map(([label, nanos]) => {
    const [, colour, functions] = PARTS.find(([pattern]) => pattern.test(label)) ?? [null, "range", ""];
    return { label, nanos, colour, functions, share: nanos / Math.max(report.wall.total_ns, 1) };
  });
  return card(
    `Where the time went${processes.length > 1 ? ", over all processes" : ""}`,
    el(
      "div",
      "bar",
      parts.map(({ label, colour, share }) =>
        el("span", { title: label, style: `flex: ${share}; background: var(--${colour})` }),
      ),
    ),
    table(
      ["", ">Time", ">Share"],
      parts.map(({ label, nanos, colour, functions, share }) => [
        [swatch(colour), el("a", { href: linkToTimeline({ function: functions }) }, label)],
        time(nanos),
        percent(share),
      ]),
    ),
  );
}

/** @param {Overview} overview */
function busiest({ report: { kernels, functions } }) {
  const bar = (/** @type {number} */ share) =>
    el("span", { class: "share", title: percent(share), style: `width: ${80 * share}px` });
  const timed = kernels.filter((row) => row.timed > 0).slice(0, 4);
  return card(
    "What took longest",
    timed.length > 0 &&
      table(
        ["Kernel", ">Launches", ">On the device", ""],
        timed.map((row) => [
          linkToFirst(row.name, row, row.name),
          number(row.count),
          (row.is_estimate ? "~" : "") + time(row.total_ns),
          bar(row.share),
        ]),
      ),
    table(
      ["Function", ">Calls", ">On the host", ""],
      functions
        .slice(0, 7 - timed.length)
        .map((row) => [
          el("a", { class: "mono", href: linkToTimeline({ function: row.name }) }, row.name),
          number(row.count),
          time(row.total_ns),
          bar(row.share),
        ]),
    ),
  );
}

/** @param {Overview} overview */
export function overviewPage(overview) {
  const advice = overview.report.advice
    .slice(0, TOP)
    .map((advice) =>
      el(
        "a",
        { class: "item", href: linkToTimeline({ at: String(advice.start_ns) }) },
        el(
          "div",
          "spread",
          el("strong", "", `Could save ${time(advice.saving_ns)} (${percent(advice.share)}): ${advice.help}`),
          el("span", "mono faint", site(advice.site)),
        ),
        advice.evidence,
      ),
    );
  return el(
    "div",
    "page",
    summary(overview),
    overview.report.calls > 0 && [
      failures(overview),
      el("div", "columns", wallTime(overview), busiest(overview)),
      advice.length > 0 && card("Advice", el("div", "", advice)),
    ],
  );
}
