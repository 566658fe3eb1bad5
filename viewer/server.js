// Sends the page's queries to `cltrace view`.

/**
 * @param {string} path
 * @param {object} query
 * @param {(share: number, hasPreview: boolean) => void} [onProgress] Called while the trace is loading.
 * @returns {Promise<any>}
 */
async function post(path, query, onProgress) {
  for (;;) {
    const response = await fetch(path, { method: "POST", body: JSON.stringify(query) }).catch(() => {
      throw new Error("cltrace view has stopped. Start it again, and open the address that it prints.");
    });
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.error);
    if (response.status !== 202) return answer;
    onProgress?.(answer.progress, answer.has_preview);
    await new Promise((resolve) => setTimeout(resolve, 40));
  }
}

let unanswered = 0;

/** The style sheet shows a sign of work while a query is open. @param {string} path @param {object} query */
function ask(path, query) {
  const count = (/** @type {number} */ change) => document.body.classList.toggle("working", (unanswered += change) > 0);
  count(1);
  return post(path, query).finally(() => count(-1));
}

/** @param {number} time */
const rounded = (time) => Math.max(0, Math.round(time));

/** @param {string} path @returns {import("./types.js").Source} */
const source = (path) => ({
  lacksCalls: false,
  overview: (onProgress) => post(path, { ask: "overview" }, onProgress),
  pictures: (lanes, from, to, width) =>
    ask(path, { ask: "pictures", lanes, from: rounded(from), to: rounded(to), width }),
  totals: (from, to) => ask(path, { ask: "totals", from: rounded(from), to: rounded(to) }),
  rows: (filter, { first, time }, count) =>
    ask(path, { ask: "rows", filter, first, time: time && rounded(time), count }),
  selection: (lane, time) => ask(path, { ask: "selection", lane, time: rounded(time) }),
  locate: (times) => ask(path, { ask: "locate", times }),
  history: (process, object, made) => ask(path, { ask: "history", process, object, made }),
  reload: () => ask(path, { ask: "reload" }),
});

export const server = source("ask");
/** Answers from the start of a large trace, while the rest is loading. */
export const preview = source("preview");
