// The list of calls. Only the visible rows have elements, so that millions can be scrolled through.

/** @import { CallLine, Overview, Source, SpanId } from "./types.js" */
import { el, fill, oneAtATime } from "cltrace/dom.js";
import { FILTER_KEYS, currentFilter, filterBar, filterHint } from "cltrace/fields.js";
import { callerIn, counted, framesOf, seconds, time } from "cltrace/format.js";
import { link, state, toSelection, update } from "cltrace/state.js";

const ROW_HEIGHT = 20;
/** Browsers limit an element's height, so a longer list has a coarser scroll bar. */
const MAX_HEIGHT = 4e6;
const NO_ROWS = { total: 0, first: 0, rows: /** @type {CallLine[]} */ ([]) };

/** @param {SpanId} one @param {SpanId|null} other */
const isSame = (one, other) => one.lane === other?.lane && one.time === other.time;

/** @param {CallLine} line @param {Overview} overview @param {SpanId|null} selected @param {import("./dom.js").Child} extra A further column. */
export function lineView(line, { timeline }, selected, extra = null) {
  const { span_id: spanId, duration_ns: duration, name, text } = line;
  return link(
    toSelection(spanId),
    {
      class: line.is_failed ? "row failed" : "row",
      role: "option",
      tabindex: "-1",
      "aria-selected": String(isSame(spanId, selected)),
    },
    el("span", "", seconds(spanId.time)),
    extra,
    el("span", "duration", duration === null ? "–" : time(duration)),
    el("span", "call", el("b", "", name), text.slice(name.length, 400)),
    el("span", "caller", callerIn(framesOf(timeline, line.tag))),
  );
}

/** @param {Overview} overview @param {Source} source */
export function callsPanel(overview, source) {
  const { lanes } = overview.timeline;
  const hasThreads = new Set(lanes.map((lane) => lane.tid).filter(Boolean)).size > 1;
  const [shown, spacer, status] = [el("div"), el("div"), el("output")];
  const scroller = el("div", { class: "rows", tabindex: "0", role: "listbox", "aria-label": "Calls" }, shown, spacer);
  const filters = filterBar(status);

  /** @type {{first?: number, time?: number}} */
  let wanted = { first: 0 };
  let page = NO_ROWS;
  /** @type {SpanId|null} */
  let selected = null;
  /** The row that the keys have stepped to. It runs ahead of the answers, so that each key counts. @type {number|null} */
  let cursor = null;
  let isCursorAhead = false;
  let lastSetScrollTop = 0;
  const capacity = () => Math.max(1, Math.floor(scroller.clientHeight / ROW_HEIGHT));
  const scrollRange = () => Math.max(1, scroller.scrollHeight - scroller.clientHeight);
  const selectedIndex = () => page.rows.findIndex((line) => isSame(line.span_id, selected));

  /** It leaves the rows' elements in place, since a click on one that is replaced would be lost. */
  function showSelected() {
    const stepped = isCursorAhead && cursor !== null ? page.rows[cursor - page.first] : undefined;
    if (stepped) {
      [selected, isCursorAhead] = [stepped.span_id, false];
      update(toSelection(selected));
    } else if (!isCursorAhead && selectedIndex() >= 0) cursor = page.first + selectedIndex();
    for (const [index, row] of [...shown.children].entries()) row.ariaSelected = String(index === selectedIndex());
  }

  const load = oneAtATime(async () => {
    const [asked, scrollTop] = [wanted, scroller.scrollTop];
    try {
      page = await source.rows(currentFilter(overview), asked, capacity());
      const hint = filterHint(overview, page.total === 0);
      fill(
        status,
        hint ? el("span", "bad", hint) : counted(page.total, "call") + (source.lacksCalls ? " in this file" : ""),
      );
    } catch (error) {
      page = NO_ROWS;
      fill(status, el("span", "bad", /** @type {Error} */ (error).message));
    }
    // The event of a scroll comes only with the next frame.
    const isScrolled = scroller.scrollTop !== scrollTop;
    spacer.style.height = `${Math.min(page.total * ROW_HEIGHT, MAX_HEIGHT)}px`;
    const thread = (/** @type {CallLine} */ line) => hasThreads && el("span", "", lanes[line.span_id.lane].tid);
    fill(
      shown,
      page.rows.map((line) => lineView(line, overview, null, thread(line))),
    );
    showSelected();
    if (asked !== wanted || isScrolled) return;
    wanted = { first: page.first };
    scroller.scrollTop = (page.first / Math.max(1, page.total - capacity())) * scrollRange();
    lastSetScrollTop = scroller.scrollTop;
    update({ row: String(page.first) });
    if (state.at === "first")
      update(page.total > 0 ? { ...toSelection(page.rows[0].span_id), seek: "zoom" } : { at: "" });
  });

  /** @param {{first?: number, time?: number}} at */
  function go(at) {
    wanted = at;
    load();
  }

  /** @param {number} rows */
  function step(rows) {
    cursor = Math.max(0, Math.min((cursor ?? page.first - 1) + rows, page.total - 1));
    isCursorAhead = true;
    const first = wanted.first ?? page.first;
    if (cursor < first || cursor >= first + capacity())
      go({ first: rows < 0 ? cursor : Math.max(0, cursor - capacity() + 1) });
    showSelected();
  }

  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop !== lastSetScrollTop)
      go({ first: Math.round((scroller.scrollTop / scrollRange()) * Math.max(0, page.total - capacity())) });
  });
  scroller.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      const rows = Math.sign(event.deltaY) * Math.ceil(Math.abs(event.deltaY) / ROW_HEIGHT);
      go({ first: Math.max(0, Math.min((wanted.first ?? page.first) + rows, page.total)) });
    },
    { passive: false },
  );
  scroller.addEventListener("click", () => scroller.focus({ preventScroll: true }));
  scroller.addEventListener("keydown", (event) => {
    const steps = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: capacity(),
      PageUp: -capacity(),
      Home: -Infinity,
      End: Infinity,
    };
    const rows = steps[/** @type {keyof steps} */ (event.key)];
    if (rows === undefined) return;
    event.preventDefault();
    step(rows);
  });
  new ResizeObserver(() => scroller.isConnected && load()).observe(scroller);

  /** @param {SpanId|null} spanId */
  function markSelected(spanId) {
    if (spanId && isSame(spanId, selected)) return;
    [selected, cursor, isCursorAhead] = [spanId, null, false];
    showSelected();
  }

  return {
    element: el("section", "calls", filters.element, scroller),

    /** Shows a call as selected. @param {SpanId|null} spanId @param {boolean} scrollsToIt */
    select(spanId, scrollsToIt) {
      markSelected(spanId);
      if (spanId && scrollsToIt && !isCursorAhead && selectedIndex() < 0) go({ time: spanId.time });
    },

    /** Reloads when the filters change, and follows the timeline when none of its visible calls is listed. @param {Set<string>} changed @param {[number, number]} view */
    react(changed, [from, to]) {
      const isVisible = (/** @type {SpanId} */ spanId) => spanId.time >= from && spanId.time <= to;
      // A row that is clicked is marked at once, so that the keys go on from it while its details are on their way.
      const clicked = changed.has("at") && page.rows.find((line) => toSelection(line.span_id).at === state.at);
      if (clicked) markSelected(clicked.span_id);
      if (["tab", ...FILTER_KEYS].some((key) => changed.has(key)) || (changed.has("at") && state.at === "first")) {
        [cursor, isCursorAhead] = [null, false];
        filters.showState();
        if (state.row || state.at === "first") go({ first: Number(state.row) });
        else go({ time: selected && isVisible(selected) ? selected.time : from });
      } else if (changed.has("row")) {
        if (Number(state.row) !== page.first) go({ first: Number(state.row) });
      } else if (
        changed.has("view") &&
        !isCursorAhead &&
        ![...page.rows.map((line) => line.span_id), selected].some((spanId) => spanId && isVisible(spanId))
      )
        go({ time: from });
    },
  };
}
