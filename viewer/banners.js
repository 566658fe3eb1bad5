// What every page says at its top: what the reading lacks, and how the tracer changed the run.

/** @import { Overview, Source } from "./types.js" */
import { button, el } from "cltrace/dom.js";
import { number } from "cltrace/format.js";
import { save } from "cltrace/state.js";

/** Reloads the page with its present view. */
export function reloadPage() {
  save();
  location.reload();
}

/** @param {Overview} overview @param {Source} source @param {HTMLElement|null} progress Given for a preview. */
export function banners({ run, report, steering, omitted = [], is_growing: isGrowing }, { reload }, progress) {
  const banner = (/** @type {import("./dom.js").Child[]} */ ...children) => el("div", "banner", children);
  const canReload = isGrowing && reload;
  const gaps = run.coverage.gaps.filter(({ kind }) => kind !== "preview" && !(kind === "running" && canReload));
  const [first, ...others] = steering;
  return el(
    "div",
    "banners",
    progress &&
      banner(`All that is shown is from the first ${number(report.calls)} calls. Reading the rest `, progress),
    canReload &&
      banner(
        "The program is still running.",
        button("Load its new calls", () => reload().then(reloadPage)),
      ),
    omitted.length > 0 && banner(`This file leaves detail out: ${omitted.join("; ")}.`),
    gaps.map((gap) => banner(gap.text)),
    others.length > 0
      ? el(
          "details",
          "banner",
          el("summary", "", first),
          others.map((line) => el("div", "", line)),
        )
      : first && banner(first),
  );
}
