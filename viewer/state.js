// The page's state is kept in the URL's fragment, so a link restores the view.

const DEFAULTS = {
  tab: "overview",
  // The visible range of time, and the selected one.
  view: "",
  range: "",
  // `lane:time`, or just a time for the call that begins there.
  at: "",
  // The processes that the user has folded or unfolded.
  toggled: "",
  object: "",
  program: "",
  sort: "",
  function: "",
  kernel: "",
  thread: "",
  process: "",
  from: "",
  to: "",
  failed: "",
};

/** @typedef {typeof DEFAULTS} State */

/** @returns {State} */
const read = () => ({ ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) });

export const state = read();
/** @type {((changed: Set<string>) => void)[]} */
const listeners = [];
let timer = 0;

/** @param {Partial<State>} values */
function fragment(values) {
  return `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
}

/** A link to the present view with some changes. @param {Partial<State>} changes */
export const link = (changes) => fragment({ ...state, ...changes });

/** A link to the timeline, with all other state reset. @param {Partial<State>} choice */
export const linkToTimeline = (choice) => fragment({ tab: "timeline", ...choice });

/** @param {Partial<State>} changes */
export function update(changes) {
  const changed = new Set(
    Object.entries(changes)
      .filter(([key, value]) => state[/** @type {keyof State} */ (key)] !== value)
      .map(([key]) => key),
  );
  Object.assign(state, changes);
  // Browsers limit how often the address may change.
  clearTimeout(timer);
  // A link that is followed meanwhile changes the address at once, and its event may come after this timer.
  const { hash } = location;
  timer = window.setTimeout(() => location.hash === hash && history.replaceState(null, "", link({})), 120);
  if (changed.size > 0) for (const listener of listeners) listener(changed);
}

/** @param {(changed: Set<string>) => void} listener */
export const watch = (listener) => listeners.push(listener);

/** @param {string} text @returns {[number, number]|null} */
export function parseRange(text) {
  const [from, to] = text.split(":").map(Number);
  return from < to ? [from, to] : null;
}

addEventListener("hashchange", () => update(read()));
