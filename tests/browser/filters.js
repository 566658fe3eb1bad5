// usage: node filters.js HTML_FILE SERVER_URL FILTERS_AS_JSON
// Prints, for each filter, the start times of the calls that the exported file lists and that the server lists.

import { readFileSync } from "node:fs";
import { openSnapshot } from "../../viewer/snapshot.js";

const [file, url, filters] = process.argv.slice(2);
const COUNT = 500;
const EMPTY = { function: "", kernel: "", thread: "", process: "", from: "", to: "", failed: false };
const snapshot = await openSnapshot(/>(H4sI[^<]*)</.exec(readFileSync(file, "utf8"))[1]);

async function askServer(filter) {
  const body = JSON.stringify({ ask: "rows", filter, first: 0, count: COUNT });
  const response = await fetch(`${url}ask`, { method: "POST", body });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  // 202 means that the trace is still loading.
  return response.status === 202 ? askServer(filter) : answer;
}

const startsOrError = (answer) =>
  answer.then(
    ({ rows }) => rows.map((row) => row.span_id.time),
    () => "error",
  );
const results = [];
for (const fields of JSON.parse(filters)) {
  const filter = { ...EMPTY, ...fields };
  results.push({
    exported: await startsOrError(snapshot.rows(filter, { first: 0 }, COUNT)),
    served: await startsOrError(askServer(filter)),
  });
}
console.log(JSON.stringify(results));
