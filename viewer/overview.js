// The first page: what ran, how it ended, what failed, and where the time went.

/** @import { Overview } from "./types.js" */
import { card, el, swatch, table } from "cltrace/dom.js";
import { worstFirst } from "cltrace/findings.js";
import { bytes, callerIn, counted, number, percent, sentence, time } from "cltrace/format.js";
import { kernelLink } from "cltrace/kernels.js";
import { minimap } from "cltrace/minimap.js";
import { link, navigate, toCall, toPage, toSelection, toTimeline } from "cltrace/state.js";

const TOP = 5;

/** Each part of the wall time has a colour, and functions that show it. @type {[RegExp, string, string][]} */
const PARTS = [
  [/starting up/, "start-up", "clGetPlatformIDs,clGetDeviceIDs,clCreateContext*"],
  [/own work/, "text", ""],
  [/building/, "build", "clBuildProgram,clCompileProgram,clLinkProgram"],
  [/first launch/, "queued", "clEnqueueNDRangeKernel"],
  [/busy/, "launch", "clFinish,clWaitForEvents,clEnqueueRead*,clEnqueueMap*"],
  [/untimed/, "transfer", "clFinish,clWaitForEvents,clEnqueueRead*,clEnqueueMap*"],
  [/idle/, "wait", "clFinish,clWaitForEvents,clEnqueueRead*,clEnqueueMap*"],
  [/other/, "other", ""],
];

/** @param {number} start @param {HTMLElement} headline @param {string} caller @param {string} [text] */
const item = (start, headline, caller, text) =>
  link(toCall(start), "item", el("div", "spread", headline, el("span", "mono faint", caller)), text);

/** @param {Overview} overview */
function summary({ run, deaths, report, processes, timeline, qualifier }) {
  const figure = (/** @type {string} */ value, /** @type {string} */ label, style = "") =>
    el("div", "", el("strong", style, value), el("span", "faint", label));
  const strip = minimap(timeline, {
    onRange(from, to) {
      const margin = from < to ? 0 : timeline.end / 40;
      navigate(toTimeline({ view: `${Math.round(Math.max(0, from - margin))}:${Math.round(to + margin)}` }));
    },
    onFailure: (call) => navigate(toTimeline({ ...toSelection(call), seek: "zoom" })),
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
      ? [
          el("h2", "", `The trace has no OpenCL call${qualifier}`),
          ...run.findings.map((line) => el("p", "faint", line)),
        ]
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
            "faint key",
            el("span", "", swatch("other"), "host in OpenCL calls"),
            el("span", "", swatch("launch"), "device at work"),
            timeline.minimap.untimed.some(Boolean) && el("span", "", swatch("untimed"), "commands that were not timed"),
            el("span", "", el("span", "bad", "▼"), " failed call"),
            el("span", "", "Click or drag to open the timeline there."),
          ),
        ],
  );
}

/** @param {Overview} overview */
function failures(overview) {
  const { run, errors, errors_verdict: verdict, leaks, probes_line: probes } = overview;
  const items = worstFirst(overview)
    .slice(0, TOP)
    .map(({ start_ns: start, is_error: isError, headline, backtrace, causes }) =>
      item(start, el("strong", isError ? "bad" : "warn", headline), callerIn(backtrace), causes[0]?.text),
    );
  const byStatus = [
    ...Map.groupBy(
      errors.filter((finding) => finding.status_name),
      (finding) => finding.status_name,
    ),
  ];
  const growth = leaks
    .filter((leak) => leak.is_growth && leak.is_proven)
    .slice(0, 2)
    .map((leak) => item(leak.start_ns, el("strong", "warn", leak.headline), callerIn(leak.backtrace)));
  if (items.length + growth.length === 0)
    return el(
      "section",
      "card",
      run.coverage.is_whole ? el("strong", "good", "No errors.") : el("strong", "warn", `${verdict}.`),
      [overview.possible_hazards_line, probes].map((line) => line && el("span", "faint", ` ${line}.`)),
    );
  return card(
    errors.length + growth.length > 0 ? "What went wrong" : "What it is doing",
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
    errors.length > 0 && link(toPage("errors"), "", `${counted(errors.length, "finding")}, explained`),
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
        [swatch(colour), link(toTimeline({ function: functions }), "", label)],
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
          kernelLink(row),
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
          link(toTimeline({ function: row.name }), "mono", row.name),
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
    .map(({ start_ns: start, saving_ns: saving, share, help, evidence }, index) => {
      const headline = el("strong", "", `Could save ${time(saving)} (${percent(share)}): ${help}`);
      return item(start, headline, overview.advice_callers[index], evidence);
    });
  return el(
    "div",
    "page",
    summary(overview),
    overview.report.calls > 0 && [
      failures(overview),
      el("div", "columns", wallTime(overview), busiest(overview)),
      card("Advice", advice.length > 0 ? el("div", "", advice) : el("p", "faint", sentence(overview.no_advice))),
    ],
  );
}
