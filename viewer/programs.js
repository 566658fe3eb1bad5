// Each program's source, with the compiler's errors in place.

/** @import { Diagnostic, Overview, Program } from "./types.js" */
import { card, el, fill, pairs } from "cltrace/dom.js";
import { seconds } from "cltrace/format.js";
import { link, state, toCall, watch } from "cltrace/state.js";

/** @param {string[]} lines @param {Diagnostic[]} diagnostics @param {number} first The number of the first line. */
export function sourceView(lines, diagnostics, first = 1) {
  const byLine = Map.groupBy(diagnostics, (diagnostic) => diagnostic.line);
  return el(
    "div",
    "source",
    lines.flatMap((text, index) => {
      const onLine = (byLine.get(first + index) ?? []).sort(
        (one, other) => Number(other.is_error) - Number(one.is_error),
      );
      const column = onLine[0]?.column ? onLine[0].column - 1 : text.length;
      const word = /^\w+|^./u.exec(text.slice(column))?.[0] ?? "";
      const attributes = {
        class: onLine.length === 0 ? "line" : onLine[0].is_error ? "line blamed" : "line warned",
        "data-number": String(first + index),
      };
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
          el("div", isError ? "message blamed" : "message warned", `${isError ? "error" : "warning"}: ${message}`),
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
      link(toCall(program.start_ns), "", "Show on the timeline"),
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
export function programsPage({ programs, qualifier }) {
  if (programs.length === 0)
    return el("div", "page", card("No programs", el("p", "faint", `The run made no OpenCL program${qualifier}.`)));
  const items = programs.map(({ id, state, kernels, start_ns: start }, index) =>
    link(
      { program: String(index) },
      "item",
      el("div", "spread", el("strong", "mono", id), el("span", state === "failed" ? "bad" : "faint", state)),
      el(
        "div",
        "faint",
        [`at ${seconds(start)} s`, ...kernels.slice(0, 3), ...(kernels.length > 3 ? ["…"] : [])].join(", "),
      ),
    ),
  );
  // The list and the source scroll apart, so that a choice far down the list shows its source from the top.
  const pane = el("div", "program");
  watch((changed) => {
    if (!pane.isConnected || !(changed.has("tab") || changed.has("program"))) return;
    const chosen =
      programs[Number(state.program || NaN)] ?? programs.find((program) => program.state === "failed") ?? programs[0];
    for (const [index, item] of items.entries()) item.ariaCurrent = programs[index] === chosen ? "true" : null;
    items[programs.indexOf(chosen)].scrollIntoView({ block: "nearest" });
    fill(pane, programView(chosen)).scrollTop = 0;
    (pane.querySelector(".blamed") ?? pane.querySelector(".warned"))?.scrollIntoView({ block: "center" });
  });
  return el("div", "page programs", el("section", "card", items), pane);
}
