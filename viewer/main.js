// Loads the trace, and shows the page that the address asks for.

/** @import { Overview, Source } from "./types.js" */
import { banners, reloadPage } from "cltrace/banners.js";
import { callersPage } from "cltrace/callers.js";
import { el, fill, isShortcut } from "cltrace/dom.js";
import { errorsPage, leaksPage } from "cltrace/findings.js";
import { kernelsPage } from "cltrace/kernels.js";
import { overviewPage } from "cltrace/overview.js";
import { programsPage } from "cltrace/programs.js";
import { preview, server } from "cltrace/server.js";
import { openSnapshot } from "cltrace/snapshot.js";
import { announce, link, navigate, state, toPage, update, watch } from "cltrace/state.js";
import { themeButton } from "cltrace/theme.js";
import { timelinePage } from "cltrace/timeline.js";

/** A change of these makes the page anew. */
const REMAKING = ["tab", "sort", "measure", "frame"];
const main = el("main");
const errorBanner = el("div", { class: "banner bad", role: "alert", hidden: "" });
const progress = el("progress", { max: "1", "aria-label": "Reading the trace" });

/** @param {Overview} overview @param {Source} source */
function start(overview, source) {
  /** These two follow the state by themselves, so they are made once. @type {Record<string, HTMLElement|undefined>} */
  const made = {};
  /** @type {Record<string, [string|(string|Node)[], () => HTMLElement, number?]>} */
  const tabs = {
    overview: ["Overview", () => overviewPage(overview)],
    timeline: [
      "Timeline",
      () => (overview.report.calls > 0 ? (made.timeline ??= timelinePage(overview, source)) : overviewPage(overview)),
    ],
    kernels: [["Kernels", el("span", "optional", " and transfers")], () => kernelsPage(overview)],
    programs: ["Programs", () => (made.programs ??= programsPage(overview)), overview.programs.length],
    errors: ["Errors", () => errorsPage(overview), overview.errors.length],
    leaks: ["Leaks", () => leaksPage(overview), overview.leaks.length],
    callers: ["Callers", () => callersPage(overview)],
  };
  const links = Object.entries(tabs).map(([tab, [label, , count]], index) =>
    link(
      toPage(tab),
      { "data-tab": tab, title: `Key ${index + 1}` },
      label,
      Boolean(count) && el("span", tab === "errors" ? "badge bad" : "badge", count),
    ),
  );

  /** @param {Set<string>} changed */
  function show(changed) {
    const current = Object.hasOwn(tabs, state.tab) ? state.tab : "overview";
    const isNew = REMAKING.some((key) => changed.has(key));
    if (isNew) {
      for (const anchor of links) anchor.ariaCurrent = anchor.dataset.tab === current ? "page" : null;
      const focused = document.activeElement?.id;
      fill(main, tabs[current][1]());
      if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
    }
    if (isNew || Math.round(main.scrollTop) !== Number(state.top)) main.scrollTop = Number(state.top);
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
      themeButton,
    ),
    banners(overview, source, source === preview ? progress : null),
    errorBanner,
    main,
  );
  addEventListener("keydown", (event) => {
    const tab = Object.keys(tabs)[Number(event.key) - 1];
    if (tab && isShortcut(event)) navigate(toPage(tab));
  });
  main.addEventListener("scroll", () => update({ top: String(Math.round(main.scrollTop) || "") }));
  watch((changed) => [...REMAKING, "top"].some((key) => changed.has(key)) && show(changed));
  announce(["tab"]);
}

async function load() {
  const packed = document.getElementById("snapshot")?.textContent ?? "";
  fill(document.body, errorBanner, el("div", "loading stack", "Reading the trace", progress));
  const source = packed === "served" ? server : await openSnapshot(packed);
  // A link may lead past the preview's end.
  const wantsPreview = location.hash.length <= 1;
  let isPreview = false;
  const overview = await source.overview((share, hasPreview) => {
    progress.value = share;
    if (!hasPreview || !wantsPreview || isPreview) return;
    isPreview = true;
    preview.overview(() => {}).then((overview) => start(overview, preview));
  });
  if (isPreview) reloadPage();
  else start(overview, source);
}

/** @param {any} error */
function showError(error) {
  fill(errorBanner, String(error?.message ?? error)).hidden = false;
  document.querySelector(".loading")?.remove();
}

addEventListener("unhandledrejection", (event) => showError(event.reason));
load().catch(showError);
