// Draws what is on one lane.

/** @import { Pen } from "./paint.js" */
/** @import { Slice, SpanClass, Tag, Timeline } from "./types.js" */

/** A narrower span is drawn as a share of its column of pixels. */
const MIN_BOX = 2;
/** A column with any span in it is at least this high. */
const MIN_COLUMN = 2;
/** From the bottom of a column to its top. @type {SpanClass[]} */
const STACKED = ["failed", "in_flight", "launch", "transfer", "build", "wait", "other", "queued", "range"];
/** The classes whose colour needs dark text, and those that use the theme's text colour. */
const DARK_TEXT = new Set(["wait", "build"]);
const PLAIN_TEXT = new Set(["other", "queued", "range"]);

/** @param {Tag} tag */
export const captionOf = (tag) => (tag.kernel && tag.class !== "other" ? `${tag.name} ${tag.kernel}` : tag.name);

/** @param {SpanClass} spanClass */
const colourOf = (spanClass) => (spanClass === "in_flight" ? "failed" : spanClass);

/** @param {Pen} pen @param {Timeline} timeline @param {Slice[]} slices @param {number} top @param {number} height */
export function paintSlices(pen, { tags, classes }, slices, top, height) {
  /** For each class, the share of each column's time that it takes. @type {Map<SpanClass, Float32Array>} */
  const shares = new Map();
  /** @type {[Tag, number, number][]} */
  const boxes = [];
  /** @param {SpanClass} spanClass @param {number} density @param {number} left @param {number} right */
  function spread(spanClass, density, left, right) {
    const columns = shares.get(spanClass) ?? new Float32Array(pen.width + 1);
    shares.set(spanClass, columns);
    for (let x = Math.floor(left); x < right || x <= left; x++)
      columns[x] += Math.max(1e-9, Math.min(density, 1) * (Math.min(right, x + 1) - Math.max(left, x)));
  }
  for (const [start, length, tag, count, , , ...times] of slices) {
    const [left, right] = [Math.max(pen.x(start), pen.gutter), Math.min(pen.x(start + length), pen.width)];
    if (right < left) continue;
    if (!count && right - left >= MIN_BOX) boxes.push([tags[tag], left, right]);
    else if (!count) spread(tags[tag].class, 1, left, right);
    for (let at = 0; at < times.length; at += 2)
      spread(classes[times[at]], times[at + 1] / Math.max(length, 1), left, right);
  }
  paintColumns(pen, shares, top, height);
  for (const [tag, left, right] of boxes) paintBox(pen, tag, left, right - left, top, height);
}

/**
 * Stacks the classes in each column, so that their colours are in proportion to their time.
 * @param {Pen} pen @param {Map<SpanClass, Float32Array>} shares @param {number} top @param {number} height
 */
function paintColumns({ context, colour, width }, shares, top, height) {
  const [totals, filled] = [new Float32Array(width + 1), new Float32Array(width + 1)];
  for (const columns of shares.values()) columns.forEach((share, x) => (totals[x] += share));
  // The pale ground shows where there are spans at all, however short.
  [context.fillStyle, context.globalAlpha] = [colour("other"), 0.3];
  totals.forEach((total, x) => total > 0 && context.fillRect(x, top, 1, height));
  context.globalAlpha = 1;
  for (const spanClass of STACKED) {
    context.fillStyle = colour(colourOf(spanClass));
    shares.get(spanClass)?.forEach((share, x) => {
      if (share === 0) return;
      const part = (share / totals[x]) * Math.min(Math.max(totals[x] * height, MIN_COLUMN), height);
      filled[x] += part;
      context.fillRect(x, top + height - filled[x], 1, part);
    });
  }
}

/** @param {Pen} pen @param {Tag} tag @param {number} left @param {number} width @param {number} top @param {number} height */
function paintBox({ context, colour, write }, tag, left, width, top, height) {
  const isInFlight = tag.class === "in_flight";
  [context.fillStyle, context.globalAlpha] = [colour(colourOf(tag.class)), isInFlight ? 0.75 : 1];
  // A gap tells it from the next, where it can spare one.
  context.fillRect(left, top, width > 8 ? width - 1 : width, height);
  context.globalAlpha = 1;
  if (width < 34 || height < 12) return;
  context.fillStyle = DARK_TEXT.has(tag.class) ? "#1b222c" : PLAIN_TEXT.has(tag.class) ? colour("text") : "#fff";
  write(captionOf(tag) + (isInFlight ? ", which did not return" : ""), left + 4, top + height / 2, width - 8);
}

/** @param {Pen} pen @param {Slice[]} slices @param {number} top @param {number} height */
export function paintUntimed({ context, hatch, x, gutter, width }, slices, top, height) {
  context.fillStyle = hatch();
  for (const [start, length] of slices) {
    const [left, right] = [Math.max(x(start), gutter), Math.min(x(start + length), width)];
    if (right >= left) context.fillRect(left, top, Math.max(right - left, 1), height);
  }
}

/** @param {Pen} pen @param {Slice[]} slices @param {number} top @param {number} height @param {number} highest @param {number} end */
export function paintCounter({ context, colour, x, gutter, width }, slices, top, height, highest, end) {
  context.fillStyle = colour("queued");
  for (const [index, [start, value]] of slices.entries()) {
    const [left, right] = [Math.max(x(start), gutter), Math.min(x(slices[index + 1]?.[0] ?? end), width)];
    const barHeight = (value / highest) * (height - 2);
    if (right >= left && value > 0)
      context.fillRect(left, top + height - barHeight, Math.max(right - left, 1), barHeight);
  }
}
