// The list of calls. Only the rows in sight exist, so it scrolls through millions.

/** @import { Lane, Line, Source, Spot } from "./types.js" */
import { el, fill, oneAtATime } from "cltrace/dom.js";
import { counted, moment, time } from "cltrace/format.js";
import { link, state, update } from "cltrace/state.js";

const ROW = 20;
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

/** @param {Spot} spot */
const nameOf = (spot) => `${spot.lane}:${spot.time}`;

/** @param {Line} line @param {Spot|null} selected @param {number|null} tid */
export function lineView({ spot, duration_ns: duration, name, text, is_failed: isFailed }, selected, tid = null) {
  const attributes = {
    class: isFailed ? "row failed" : "row",
    role: "option",
    tabindex: "-1",
    href: link({ at: nameOf(spot), range: "" }),
    "aria-selected": String(selected !== null && nameOf(selected) === nameOf(spot)),
  };
  const row = el(
    "a",
    attributes,
    el("span", "", moment(spot.time)),
    tid !== null && el("span", "", tid),
    el("span", "", duration === null ? "–" : time(duration)),
    el("span", "", el("b", "", name), text.slice(name.length, 400)),
  );
  row.addEventListener("click", (event) => {
    event.preventDefault();
    update({ at: nameOf(spot), range: "" });
  });
  return row;
}

/** @param {Source} source @param {Lane[]} lanes */
export function callsPanel(source, lanes) {
  const hasThreads = new Set(lanes.map((lane) => lane.tid).filter(Boolean)).size > 1;
  const [shown, spacer, status] = [el("div"), el("div"), el("output")];
  const scroller = el("div", { class: "rows", tabindex: "0", role: "listbox", "aria-label": "Calls" }, shown, spacer);
  const inputs = FIELDS.map(([key, hint], place) => {
    const input = el("input", {
      type: "search",
      name: key,
      placeholder: hint,
      "aria-label": hint,
      class: place < 2 && "wide",
    });
    input.addEventListener("input", () => update({ [key]: input.value }));
    return input;
  });
  const failed = el("input", { type: "checkbox", name: "failed" });
  failed.addEventListener("change", () => update({ failed: failed.checked ? "1" : "" }));

  /** @type {{first?: number, time?: number}} */
  let wanted = { first: 0 };
  let page = { total: 0, first: 0, rows: /** @type {Line[]} */ ([]) };
  /** @type {Spot|null} */
  let selected = null;
  let ownScroll = 0;
  const capacity = () => Math.max(1, Math.floor(scroller.clientHeight / ROW));
  const scrollRange = () => Math.max(1, scroller.scrollHeight - scroller.clientHeight);
  const render = () =>
    fill(
      shown,
      page.rows.map((line) => lineView(line, selected, hasThreads ? lanes[line.spot.lane].tid : null)),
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
    spacer.style.height = `${Math.min(page.total * ROW, MAX_HEIGHT)}px`;
    render();
    if (asked !== wanted) return;
    wanted = { first: page.first };
    scroller.scrollTop = (page.first / Math.max(1, page.total - capacity())) * scrollRange();
    ownScroll = scroller.scrollTop;
  });

  /** @param {{first?: number, time?: number}} at */
  function go(at) {
    wanted = at;
    load();
  }

  const scrollBy = (/** @type {number} */ rows) =>
    go({ first: Math.max(0, Math.min((wanted.first ?? page.first) + rows, page.total)) });
  const selectedRow = () => page.rows.findIndex((line) => selected !== null && nameOf(line.spot) === nameOf(selected));
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop !== ownScroll)
      go({ first: Math.round((scroller.scrollTop / scrollRange()) * Math.max(0, page.total - capacity())) });
  });
  scroller.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      scrollBy(Math.sign(event.deltaY) * Math.ceil(Math.abs(event.deltaY) / ROW));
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
    selected = page.rows[row - page.first]?.spot ?? null;
    if (selected) update({ at: nameOf(selected), range: "" });
  });
  new ResizeObserver(() => scroller.isConnected && load()).observe(scroller);

  return {
    element: el("section", "calls", el("div", "filters", inputs, el("label", "", failed, " failed"), status), scroller),

    /** Shows a call as selected, and scrolls to it. @param {Spot|null} spot */
    reveal(spot) {
      selected = spot;
      if (spot && selectedRow() < 0) go({ time: spot.time });
      else render();
    },

    /** Follows the filters, and the timeline while nothing in its sight is listed. @param {Set<string>} changed @param {[number, number]} view */
    react(changed, [from, to]) {
      for (const [place, [key]] of FIELDS.entries())
        if (inputs[place].value !== state[key]) inputs[place].value = state[key];
      failed.checked = Boolean(state.failed);
      const isInSight = (/** @type {Spot} */ spot) => spot.time >= from && spot.time <= to;
      if (["tab", "failed", ...FIELDS.map(([key]) => key)].some((key) => changed.has(key)))
        go({ time: selected?.time ?? from });
      else if (
        changed.has("view") &&
        !(selected && isInSight(selected)) &&
        !page.rows.some((line) => isInSight(line.spot))
      )
        go({ time: from });
    },
  };
}
