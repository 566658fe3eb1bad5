// Asks `cltrace view`.

/**
 * @param {string} path
 * @param {object} question
 * @param {(share: number, hasPreview: boolean) => void} [onProgress] Called while the trace is loading.
 * @returns {Promise<any>}
 */
async function post(path, question, onProgress) {
  for (;;) {
    const response = await fetch(path, { method: "POST", body: JSON.stringify(question) }).catch(() => {
      throw new Error("cltrace view has stopped. Start it again, and open the address that it prints.");
    });
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.error);
    if (response.status !== 202) return answer;
    onProgress?.(answer.progress, answer.has_preview);
    await new Promise((resolve) => setTimeout(resolve, 40));
  }
}

/** @param {number} time */
const whole = (time) => Math.max(0, Math.round(time));

/** @param {string} path @returns {import("./types.js").Source} */
const source = (path) => ({
  overview: (onProgress) => post(path, { ask: "overview" }, onProgress),
  pictures: (lanes, from, to, width) => post(path, { ask: "pictures", lanes, from: whole(from), to: whole(to), width }),
  totals: (from, to) => post(path, { ask: "totals", from: whole(from), to: whole(to) }),
  rows: (filter, { first, time }, count) =>
    post(path, { ask: "rows", filter, first, time: time && whole(time), count }),
  selection: (lane, time) => post(path, { ask: "selection", lane, time: whole(time) }),
  history: (process, object, made) => post(path, { ask: "history", process, object, made }),
  reload: () => post(path, { ask: "reload" }),
});

export const server = source("ask");
/** Knows the start of a large trace, while the rest is loading. */
export const preview = source("preview");
