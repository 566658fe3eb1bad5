// Asks `cltrace view`.

/**
 * @param {object} question
 * @param {(share: number) => void} [onProgress] Called while the trace is loading.
 * @returns {Promise<any>}
 */
async function ask(question, onProgress) {
  for (;;) {
    const response = await fetch("ask", { method: "POST", body: JSON.stringify(question) }).catch(() => {
      throw new Error("cltrace view has stopped. Start it again, and open the address that it prints.");
    });
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.error);
    if (response.status !== 202) return answer;
    onProgress?.(answer.progress);
    await new Promise((resolve) => setTimeout(resolve, 40));
  }
}

/** @param {number} time */
const whole = (time) => Math.max(0, Math.round(time));

/** @type {import("./types.js").Source} */
export const server = {
  overview: (onProgress) => ask({ ask: "overview" }, onProgress),
  pictures: (lanes, from, to, width) => ask({ ask: "pictures", lanes, from: whole(from), to: whole(to), width }),
  totals: (from, to) => ask({ ask: "totals", from: whole(from), to: whole(to) }),
  rows: (filter, { first, time }, count) => ask({ ask: "rows", filter, first, time: time && whole(time), count }),
  selection: (lane, time) => ask({ ask: "selection", lane, time: whole(time) }),
  history: (process, object, made) => ask({ ask: "history", process, object, made }),
  reload: () => ask({ ask: "reload" }),
};
