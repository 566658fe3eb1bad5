// The list of calls. Only the visible rows have elements, so that millions can be scrolled through.

/** @import { Lane, CallLine, Source, SpanId } from "./types.js" */
import { el, fill, oneAtATime } from "cltrace/dom.js";
import { counted, seconds, time } from "cltrace/format.js";
import { link, state, update } from "cltrace/state.js";

const ROW_HEIGHT = 20;
/** Browsers limit an element's height, so a longer list has a coarser scroll bar. */
const MAX_HEIGHT = 4e6;
const FIELDS = /** @type {const} */ ([
  ["function", "function"],
  ["kernel", "kernel"],
  ["thread", "tid"],
  ["process", "pid"],
  ["from", "from"],
  ["to", "to"],
]);

/** @param {SpanId} spanId */
const keyOf = (spanId) => `${spanId.lane}:${spanId.time}`;

/** @param {CallLine} line @param {SpanId|null} selected @param {number|null} tid */
export function lineView(
  { span_id: spanId, duration_ns: duration, name, text, is_failed: isFailed },
  selected,
  tid = null,
) {
  const attributes = {
    class: isFailed ? "row failed" : "row",
    role: "option",
    tabindex: "-1",
    href: link({ at: keyOf(spanId), range: "" }),
    "aria-selected": String(selected !== null && keyOf(selected) === keyOf(spanId)),
  };
  const row = el(
    "a",
    attributes,
    el("span", "", seconds(spanId.time)),
    tid !== null && el("span", "", tid),
    el("span", "", duration === null ? "–" : time(duration)),
    el("span", "", el("b", "", name), text.slice(name.length, 400)),
  );
  row.addEventListener("click", (event) => {
    event.preventDefault();
    update({ at: keyOf(spanId), range: "" });
  });
  return row;
}

/** @param {Source} source @param {Lane[]} lanes */
export function callsPanel(source, lanes) {
  const hasThreads = new Set(lanes.map((lane) => lane.tid).filter(Boolean)).size > 1;
  const [shown, spacer, status] = [el("div"), el("div"), el("output")];
  const scroller = el("div", { class: "rows", tabindex: "0", role: "listbox", "aria-label": "Calls" }, shown, spacer);
  const inputs = FIELDS.map(([key, hint], index) => {
    const input = el("input", {
      type: "search",
      name: key,
      placeholder: hint,
      "aria-label": hint,
      class: index < 2 && "wide",
    });
    input.addEventListener("input", () => update({ [key]: input.value }));
    return input;
  });
  const failed = el("input", { type: "checkbox", name: "failed" });
  failed.addEventListener("change", () => update({ failed: failed.checked ? "1" : "" }));

  /** @type {{first?: number, time?: number}} */
  let wanted = { first: 0 };
  let page = { total: 0, first: 0, rows: /** @type {CallLine[]} */ ([]) };
  /** @type {SpanId|null} */
  let selected = null;
  let lastSetScrollTop = 0;
  const capacity = () => Math.max(1, Math.floor(scroller.clientHeight / ROW_HEIGHT));
  const scrollRange = () => Math.max(1, scroller.scrollHeight - scroller.clientHeight);
  const render = () =>
    fill(
      shown,
      page.rows.map((line) => lineView(line, selected, hasThreads ? lanes[line.span_id.lane].tid : null)),
    );

  /** @param {{first?: number, time?: number}} at */
  function rowsAt(at) {
    const { function: name, kernel, thread, process, from, to } = state;
    return source.rows(
      { function: name, kernel, thread, process, from, to, failed: Boolean(state.failed) },
      at,
      capacity(),
    );
  }

  const load = oneAtATime(async () => {
    const asked = wanted;
    try {
      page = await rowsAt(asked);
    } catch (error) {
      return void fill(status, el("span", "bad", /** @type {Error} */ (error).message));
    }
    fill(status, counted(page.total, "call"));
    spacer.style.height = `${Math.min(page.total * ROW_HEIGHT, MAX_HEIGHT)}px`;
    render();
    if (asked !== wanted) return;
    wanted = { first: page.first };
    scroller.scrollTop = (page.first / Math.max(1, page.total - capacity())) * scrollRange();
    lastSetScrollTop = scroller.scrollTop;
  });

  /** @param {{first?: number, time?: number}} at */
  function go(at) {
    wanted = at;
    load();
  }

  const scrollBy = (/** @type {number} */ rows) =>
    go({ first: Math.max(0, Math.min((wanted.first ?? page.first) + rows, page.total)) });
  const selectedRow = () => page.rows.findIndex((line) => selected !== null && keyOf(line.span_id) === keyOf(selected));
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop !== lastSetScrollTop)
      go({ first: Math.round((scroller.scrollTop / scrollRange()) * Math.max(0, page.total - capacity())) });
  });
  scroller.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      scrollBy(Math.sign(event.deltaY) * Math.ceil(Math.abs(event.deltaY) / ROW_HEIGHT));
    },
    { passive: false },
  );
  scroller.addEventListener("click", () => scroller.focus());
  scroller.addEventListener("keydown", async (event) => {
    const step = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: capacity(),
      PageUp: -capacity(),
      Home: -page.total,
      End: page.total,
    }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    const row = Math.max(0, Math.min(page.first + selectedRow() + step, page.total - 1));
    if (row < page.first || row >= page.first + page.rows.length) {
      page = await rowsAt({ first: step < 0 ? row : Math.max(0, row - capacity() + 1) });
      go({ first: page.first });
    }
    selected = page.rows[row - page.first]?.span_id ?? null;
    if (selected) update({ at: keyOf(selected), range: "" });
  });
  new ResizeObserver(() => scroller.isConnected && load()).observe(scroller);

  return {
    element: el("section", "calls", el("div", "filters", inputs, el("label", "", failed, " failed"), status), scroller),

    /** Shows a call as selected, and scrolls to it. @param {SpanId|null} spanId */
    reveal(spanId) {
      selected = spanId;
      if (spanId && selectedRow() < 0) go({ time: spanId.time });
      else render();
    },

    /** Reloads when the filters change, and follows the timeline when none of its visible calls is listed. @param {Set<string>} changed @param {[number, number]} view */
    react(changed, [from, to]) {
      for (const [index, [key]] of FIELDS.entries())
        if (inputs[index].value !== state[key]) inputs[index].value = state[key];
      failed.checked = Boolean(state.failed);
      const isVisible = (/** @type {SpanId} */ spanId) => spanId.time >= from && spanId.time <= to;
      if (["tab", "failed", ...FIELDS.map(([key]) => key)].some((key) => changed.has(key)))
        go({ time: selected?.time ?? from });
      else if (
        changed.has("view") &&
        !(selected && isVisible(selected)) &&
        !page.rows.some((line) => isVisible(line.span_id))
      )
        go({ time: from });
    },
  };
}
