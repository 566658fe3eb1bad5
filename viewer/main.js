// Loads the trace, and shows the page that the address asks for.

/** @import { Overview, Source } from "./types.js" */
import { button, el, fill } from "cltrace/dom.js";
import { errorsPage, leaksPage } from "cltrace/findings.js";
import { kernelsPage } from "cltrace/kernels.js";
import { overviewPage } from "cltrace/overview.js";
import { programsPage } from "cltrace/programs.js";
import { preview, server } from "cltrace/server.js";
import { openSnapshot } from "cltrace/snapshot.js";
import { link, state, update, watch } from "cltrace/state.js";
import { timelinePage } from "cltrace/timeline.js";

const root = document.documentElement;
const main = el("main");
const errorBanner = el("div", { class: "banner bad", role: "alert", hidden: "" });

/** @param {string|null} theme */
function setTheme(theme) {
  if (theme) root.dataset.theme = theme;
}

/** @param {Overview} overview @param {Source} source */
function banners({ run, steering, omitted = [], is_growing: isGrowing }, { reload }) {
  // These two kinds have banners of their own.
  const gaps = run.coverage.gaps.filter(({ kind }) => kind !== "preview" && !(kind === "running" && reload));
  const lines = [
    ...gaps.map((gap) => gap.text),
    ...steering,
    ...omitted.map((line) => `This file leaves detail out: ${line}.`),
  ];
  const again =
    isGrowing &&
    reload &&
    el(
      "div",
      "banner",
      "The program is still running.",
      button("Load its new calls", () => reload().then(() => location.reload())),
    );
  return [...lines.slice(0, 6).map((line) => el("div", "banner", line)), again];
}

/** @param {Overview} overview @param {Source} source */
function start(overview, source) {
  /** @type {HTMLElement|undefined} */
  let timeline;
  /** @type {Record<string, [string, () => HTMLElement, number?]>} */
  const tabs = {
    overview: ["Overview", () => overviewPage(overview)],
    timeline: [
      "Timeline",
      () => (overview.report.calls > 0 ? (timeline ??= timelinePage(overview, source)) : overviewPage(overview)),
    ],
    kernels: ["Kernels and transfers", () => kernelsPage(overview)],
    programs: ["Programs", () => programsPage(overview), overview.programs.length],
    errors: ["Errors", () => errorsPage(overview), overview.errors.length],
    leaks: ["Leaks", () => leaksPage(overview), overview.leaks.length],
  };
  const links = Object.entries(tabs).map(([tab, [label, , count]], index) =>
    el(
      "a",
      { "data-tab": tab, title: `Key ${index + 1}` },
      label,
      Boolean(count) && el("span", tab === "errors" ? "badge bad" : "badge", count),
    ),
  );

  /** @param {Set<string>} changed */
  function show(changed) {
    const current = Object.hasOwn(tabs, state.tab) ? state.tab : "overview";
    for (const anchor of links) {
      anchor.href = link({ tab: anchor.dataset.tab });
      anchor.ariaCurrent = anchor.dataset.tab === current ? "page" : null;
    }
    if (!["tab", "sort", "program"].some((key) => changed.has(key))) return;
    const focused = document.activeElement?.closest("th")?.textContent;
    fill(main, tabs[current][1]());
    if (changed.has("tab")) main.scrollTop = 0;
    else
      [...main.querySelectorAll("th[aria-sort]")]
        .find((heading) => heading.textContent === focused)
        ?.querySelector("button")
        ?.focus();
  }

  const theme = button("Light / dark", () => {
    const isDark = root.dataset.theme
      ? root.dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    setTheme(isDark ? "light" : "dark");
    localStorage.setItem("theme", root.dataset.theme ?? "");
    repaint();
  });
  function repaint() {
    const { tab } = state;
    state.tab = "";
    update({ tab });
  }

  document.title = `${overview.run.command.split(" ")[0].split("/").at(-1)} · cltrace`;
  fill(
    document.body,
    el(
      "header",
      "",
      el("strong", "", "cltrace"),
      el("nav", "", links),
      el("span", "mono faint", overview.run.command),
      theme,
    ),
    banners(overview, source),
    errorBanner,
    main,
  );
  addEventListener("keydown", (event) => {
    const tab = Object.keys(tabs)[Number(event.key) - 1];
    if (tab && !(event.target instanceof HTMLInputElement) && !event.ctrlKey && !event.metaKey && !event.altKey)
      location.hash = link({ tab });
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", repaint);
  watch(show);
  repaint();
}

/** @param {Overview} overview */
function startPreview(overview) {
  start(overview, preview);
  const calls = overview.report.calls.toLocaleString("en");
  main.before(el("div", "banner", `All that is shown is from the first ${calls} calls. Reading the rest `, progress));
}

addEventListener(
  "unhandledrejection",
  (event) => (fill(errorBanner, String(event.reason?.message ?? event.reason)).hidden = false),
);
const packed = document.getElementById("snapshot")?.textContent;
const progress = el("progress", { max: "1", "aria-label": "Reading the trace" });
fill(document.body, errorBanner, el("div", "loading stack", "Reading the trace", progress));
setTheme(localStorage.getItem("theme"));
Promise.resolve(packed ? openSnapshot(packed) : server).then(async (source) => {
  // A link may lead past the preview's end.
  const wantsPreview = location.hash.length <= 1;
  let isPreview = false;
  const overview = await source.overview((share, hasPreview) => {
    progress.value = share;
    if (!hasPreview || !wantsPreview || isPreview) return;
    isPreview = true;
    preview.overview(() => {}).then(startPreview);
  });
  if (!isPreview) return start(overview, source);
  history.replaceState(null, "", link({}));
  location.reload();
});
