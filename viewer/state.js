// The page's state is kept in the URL's fragment, so a link, a reload or the Back button restores the view.

/** @import { Child } from "./dom.js" */
import { el } from "cltrace/dom.js";

/** What a link from another page to the timeline resets. */
const TIMELINE = {
  // The visible range of time, and the selected one.
  view: "",
  range: "",
  // `lane:time`, just a time for the call that begins there, or `first` for the first call in the list.
  at: "",
  // Set until the timeline has moved to a new selection: `show` brings it into sight, and `zoom` also zooms to it.
  seek: "",
  object: "",
  // How far the tracks are scrolled, and the first row that the list shows.
  scroll: "",
  row: "",
  function: "",
  kernel: "",
  thread: "",
  process: "",
  from: "",
  to: "",
  failed: "",
  // The range of durations on the device, and the caller, that the list is limited to.
  ran: "",
  caller: "",
};

const DEFAULTS = {
  tab: "overview",
  // How far the page is scrolled.
  top: "",
  // The processes that the user has folded or unfolded.
  toggled: "",
  program: "",
  sort: "",
  // What the flame graph's widths stand for, and the frame that it is zoomed to.
  measure: "",
  frame: "",
  ...TIMELINE,
};

/** @typedef {typeof DEFAULTS} State */

/** @returns {State} */
const read = () => ({ ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) });

export const state = read();
/** @type {((changed: Set<string>) => void)[]} */
const listeners = [];
let timer = 0;

/** The address of the present view with some changes. @param {Partial<State>} changes */
function address(changes = {}) {
  const values = Object.entries({ ...state, ...changes }).filter(([, value]) => value);
  return `${location.href.split("#")[0]}#${new URLSearchParams(values)}`;
}

/** Writes the state to the address. @param {"replaceState"|"pushState"} how */
export function save(how = "replaceState") {
  clearTimeout(timer);
  try {
    history[how](null, "", address());
  } catch {
    // A sandboxed frame may refuse. The page then works without its address.
  }
}

/** @param {Partial<State>} changes */
const changedBy = (changes) =>
  Object.entries(changes).flatMap(([key, value]) => (state[/** @type {keyof State} */ (key)] === value ? [] : key));

/** Tells the listeners that these keys have changed. @param {string[]} keys */
export function announce(keys) {
  for (const listener of listeners) listener(new Set(keys));
}

/** Changes the view in place. @param {Partial<State>} changes */
export function update(changes) {
  const [changed, { hash }] = [changedBy(changes), location];
  if (changed.length === 0) return;
  Object.assign(state, changes);
  // Browsers limit how often the address may change. Back changes it at once, and its event may come after this timer.
  clearTimeout(timer);
  timer = window.setTimeout(() => location.hash === hash && save(), 120);
  announce(changed);
}

/** Changes the view, so that Back returns to the present one. @param {Partial<State>} changes */
export function navigate(changes) {
  if (changedBy(changes).length === 0) return;
  save();
  save("pushState");
  update(changes);
  save();
}

/**
 * A link that applies its changes to the view as it is when the link is followed.
 * @param {Partial<State>} changes @param {string|Record<string, string|false>} attributes @param {...(Child|Child[])} children
 */
export function link(changes, attributes, ...children) {
  const element = el("a", attributes, ...children);
  const refresh = () => (element.href = address(changes));
  refresh();
  for (const type of ["pointerenter", "pointerdown", "focus"]) element.addEventListener(type, refresh);
  element.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(changes);
  });
  return element;
}

/** The changes that open a page. @param {string} tab */
export const toPage = (tab) => ({ tab, top: "" });

/** The changes that open the timeline afresh. @param {Partial<State>} choice */
export const toTimeline = (choice) => ({ ...toPage("timeline"), ...TIMELINE, ...choice });

/** The changes that open the timeline at the call that begins at `time`. @param {number} time */
export const toCall = (time) => toTimeline({ at: String(time), seek: "zoom" });

/** The changes that open the timeline at the first call that passes a filter. @param {Partial<State>} filter */
export const toList = (filter) => toTimeline({ ...filter, at: "first" });

/** The changes that select a call or a command, and keep the zoom and the filters. @param {import("./types.js").SpanId} spanId */
export const toSelection = ({ lane, time }) => ({ at: `${lane}:${time}`, seek: "show", range: "", object: "" });

/** @param {(changed: Set<string>) => void} listener */
export const watch = (listener) => listeners.push(listener);

/** @param {string} text @returns {[number, number]|null} */
export function parseRange(text) {
  const [from, to] = text.split(":").map(Number);
  return from < to ? [from, to] : null;
}

addEventListener("hashchange", () => update(read()));
