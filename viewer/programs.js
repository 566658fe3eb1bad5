// Each program's source, with the compiler's errors in place.

/** @import { Diagnostic, Overview, Program } from "./types.js" */
import { card, el, paginated, pairs } from "cltrace/dom.js";
import { link, linkToTimeline, state } from "cltrace/state.js";

/** @param {string[]} lines @param {Diagnostic[]} diagnostics @param {number} first The number of the first line. */
export function sourceView(lines, diagnostics, first = 1) {
  const byLine = Map.groupBy(diagnostics, (diagnostic) => diagnostic.line);
  return el(
    "div",
    "source",
    lines.flatMap((text, index) => {
      const onLine = byLine.get(first + index) ?? [];
      const column = onLine[0]?.column ? onLine[0].column - 1 : text.length;
      const word = /^\w+|^./u.exec(text.slice(column))?.[0] ?? "";
      const attributes = { class: onLine.length > 0 ? "line blamed" : "line", "data-number": String(first + index) };
      const line = el(
        "div",
        attributes,
        text.slice(0, column),
        word && el("mark", "", word),
        text.slice(column + word.length),
      );
      return [
        line,
        ...onLine.map(({ is_error: isError, message }) =>
          el("div", "message", `${isError ? "error" : "warning"}: ${message}`),
        ),
      ];
    }),
  );
}

/** @param {Program} program */
function programView(program) {
  const cut = el("p", "faint", "The rest is left out here: cltrace extract writes all of it.");
  return el(
    "section",
    "card stack",
    el(
      "div",
      "spread",
      el("h2", "", `${program.id}, from ${program.origin}: ${program.state}`),
      el("a", { href: linkToTimeline({ at: String(program.start_ns) }) }, "Show on the timeline"),
    ),
    pairs([
      ["options", program.options || "none"],
      ["kernels", program.kernels.join(", ") || "none"],
    ]),
    program.files.flatMap(({ path, source }) => [
      path && el("h3", "", path),
      sourceView(
        source.text.replace(/\r?\n$/, "").split(/\r?\n/),
        program.diagnostics.filter((diagnostic) => diagnostic.file === path),
      ),
      source.is_cut && cut.cloneNode(true),
    ]),
    program.logs.flatMap(({ device, log }) => [
      el("h3", "", `Build log of ${device}`),
      el("pre", "help", log.text),
      log.is_cut && cut.cloneNode(true),
    ]),
  );
}

/** @param {Overview} overview */
export function programsPage({ programs }) {
  if (programs.length === 0)
    return el("div", "page", card("No programs", el("p", "faint", "The run made no OpenCL program.")));
  const chosen =
    programs[Number(state.program || NaN)] ?? programs.find((program) => program.state === "failed") ?? programs[0];
  const list = paginated(programs, (program, index) =>
    el(
      "a",
      { class: "item", href: link({ program: String(index) }), "aria-current": program === chosen && "true" },
      el(
        "div",
        "spread",
        el("strong", "mono", program.id),
        el("span", program.state === "failed" ? "bad" : "faint", program.state),
      ),
      el("div", "faint", program.kernels.slice(0, 3).join(", ") + (program.kernels.length > 3 ? ", …" : "")),
    ),
  );
  const page = el("div", "page", el("div", "programs", el("section", "card", list), programView(chosen)));
  requestAnimationFrame(() => page.querySelector(".blamed")?.scrollIntoView({ block: "center" }));
  return page;
}
