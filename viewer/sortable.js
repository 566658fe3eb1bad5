// A table that its headings sort.

/** @import { Child } from "./dom.js" */
import { button, card, el, table } from "cltrace/dom.js";
import { number } from "cltrace/format.js";
import { state, update } from "cltrace/state.js";

const MAX_ROWS = 500;

/** A heading, the value to sort by, and the cell. @template Row @typedef {[string, (row: Row) => string|number, (row: Row) => Child]} Column */

/** @template Row @param {string} title @param {Row[]} rows @param {Column<Row>[]} columns */
export function sortable(title, rows, columns) {
  const [sortedTable, heading, direction] = state.sort.split(":");
  const sorted = [...rows];
  const key = sortedTable === title ? columns.find(([name]) => name === heading)?.[1] : undefined;
  if (key)
    sorted.sort(
      (one, other) =>
        (key(one) < key(other) ? -1 : Number(key(one) > key(other))) * (direction === "ascending" ? 1 : -1),
    );
  const heads = columns.map(([name, value]) => {
    const [isSorted, isNumber] = [sortedTable === title && heading === name, typeof value(rows[0]) === "number"];
    const next = (isSorted ? direction === "descending" : !isNumber) ? "ascending" : "descending";
    const sorter = button(name, () => update({ sort: `${title}:${name}:${next}` }));
    // The page is made anew after sorting, and gives the focus back by id.
    sorter.id = `${title}:${name}`;
    return el("th", { class: isNumber && "number", "aria-sort": isSorted && direction }, sorter);
  });
  return card(
    title,
    table(
      heads,
      sorted.slice(0, MAX_ROWS).map((row) => columns.map(([, , cell]) => cell(row))),
    ),
    rows.length > MAX_ROWS && el("p", "faint", `The first ${MAX_ROWS} of ${number(rows.length)} in this order.`),
  );
}
