// Lays the lanes out in rows, and draws them.

/** @import { Lane, Overview, Picture, Selection, Slice, SpanId, Tag } from "./types.js" */
import { prepareCanvas } from "cltrace/dom.js";
import { bytes, number } from "cltrace/format.js";
import { triangle } from "cltrace/minimap.js";

export const GUTTER = 200;
export const AXIS = 22;
const HEIGHTS = { ranges: 18, calls: 22, running: 22, waiting: 5, depth: 26, memory: 26 };
const ORDER = Object.keys(HEIGHTS);
/** The classes whose colour needs dark text, and those that use the theme's text colour. */
const DARK_TEXT = new Set(["wait", "build"]);
const PLAIN_TEXT = new Set(["other", "queued", "range"]);

/** A lane, or the heading of a process. @typedef {{top: number, height: number, label: string, lane: number|null, process: number}} Row */

/**
 * @typedef {object} Scene
 * @property {Row[]} rows
 * @property {number} scroll
 * @property {[number, number]} view
 * @property {[number, number]|null} range
 * @property {Map<number, Picture>} pictures
 * @property {Selection|null} selection
 */

/** @param {Lane} lane */
function labelOf({ kind, depth, name, tid }) {
  if (depth > 0) return "";
  return {
    ranges: "ranges",
    calls: `${name} ${tid}`,
    running: name,
    waiting: "  waiting",
    depth: "  depth",
    memory: "memory",
  }[kind];
}

/**
 * @param {Overview} overview
 * @param {(process: number) => boolean} isOpen Whether a process shows more than its calls and commands.
 * @returns {Row[]}
 */
export function layOut({ timeline: { lanes }, processes }, isOpen) {
  /** @type {Row[]} */
  const rows = [];
  let [top, process] = [AXIS, -1];
  const key = (/** @type {Lane} */ lane) => [
    lane.process,
    lane.tid ? 0 : lane.kind === "memory" ? 2 : 1,
    lane.owner,
    ORDER.indexOf(lane.kind),
    lane.depth,
  ];
  const sorted = lanes
    .map((lane, index) => ({ lane, index, key: key(lane) }))
    .filter(({ lane }) => isOpen(lane.process) || ORDER.indexOf(lane.kind) <= ORDER.indexOf("running"));
  sorted.sort((one, other) => one.key.map((part, at) => part - other.key[at]).find(Boolean) ?? 0);
  for (const [at, { lane, index }] of sorted.entries()) {
    if (lane.process !== process) {
      process = lane.process;
      rows.push({
        top,
        height: 22,
        label: `${isOpen(process) ? "▾" : "▸"} ${processes[process].name}  ·  pid ${processes[process].pid}`,
        lane: null,
        process,
      });
      top += 24;
    }
    rows.push({ top, height: HEIGHTS[lane.kind], label: labelOf(lane), lane: index, process });
    // A queue's waiting lanes share one label.
    const isLastWaiting = lane.kind === "waiting" && sorted[at + 1]?.lane.kind !== "waiting";
    top += HEIGHTS[lane.kind] + (isLastWaiting ? Math.max(2, 12 - 6 * lane.depth) : lane.kind === "waiting" ? 1 : 2);
  }
  return rows;
}

/** @param {Tag} tag */
export const captionOf = (tag) => (tag.kernel && tag.class !== "other" ? `${tag.name} ${tag.kernel}` : tag.name);

/** @param {HTMLCanvasElement} canvas @param {Overview} overview @param {Scene} scene */
export function paint(canvas, { timeline }, { rows, scroll, view: [from, to], range, pictures, selection }) {
  const { context, width, height, colour } = prepareCanvas(canvas);
  const x = (/** @type {number} */ time) => GUTTER + ((time - from) / (to - from)) * (width - GUTTER);
  const visible = rows.filter((row) => row.top + row.height > scroll && row.top < scroll + height);
  const box = (/** @type {string} */ name, /** @type {[number, number, number, number]} */ ...sides) => {
    context.fillStyle = colour(name);
    context.fillRect(...sides);
  };

  /** @param {string} text @param {number} left @param {number} middle @param {number} maxWidth */
  function write(text, left, middle, maxWidth) {
    const needed = context.measureText(text.slice(0, 200)).width;
    context.fillText(
      needed <= maxWidth
        ? text.slice(0, 200)
        : `${text.slice(0, Math.max(0, Math.floor((Math.min(text.length, 200) * maxWidth) / needed) - 2))}…`,
      left,
      middle,
    );
  }

  /** @param {Slice[]} slices @param {number} top @param {number} rowHeight */
  function paintSlices(slices, top, rowHeight) {
    let painted = -1;
    for (const [start, length, tagNumber, count] of slices) {
      const [left, right] = [Math.max(x(start), GUTTER), Math.min(x(start + length), width)];
      if (right < GUTTER || left > width || right < painted) continue;
      const tag = timeline.tags[tagNumber];
      const boxWidth = right - left > 4 && count === 1 ? right - left - 1 : Math.max(right - left, 1);
      context.globalAlpha = tag.class === "in_flight" ? 0.75 : 1;
      box(tag.class === "in_flight" ? "failed" : tag.class, left, top, boxWidth, rowHeight);
      context.globalAlpha = 1;
      painted = left + boxWidth - 0.5;
      if (boxWidth < 34 || count > 1 || rowHeight < 12) continue;
      context.fillStyle = DARK_TEXT.has(tag.class) ? "#1b222c" : PLAIN_TEXT.has(tag.class) ? colour("text") : "#fff";
      write(
        captionOf(tag) + (tag.class === "in_flight" ? ", which did not return" : ""),
        left + 4,
        top + rowHeight / 2,
        boxWidth - 8,
      );
    }
  }

  /** @param {Slice[]} slices @param {number} top @param {number} rowHeight @param {number} highest */
  function paintCounter(slices, top, rowHeight, highest) {
    for (const [index, [start, value]] of slices.entries()) {
      const [left, right, barHeight] = [
        Math.max(x(start), GUTTER),
        Math.min(x(slices[index + 1]?.[0] ?? timeline.end), width),
        (value / highest) * (rowHeight - 2),
      ];
      if (right >= left && value > 0)
        box("queued", left, top + rowHeight - barHeight, Math.max(right - left, 1), barHeight);
    }
  }

  const step =
    [1, 2, 5, 10]
      .map((factor) => factor * 10 ** Math.floor(Math.log10(((to - from) * 110) / (width - GUTTER))))
      .find((step) => x(from + step) - GUTTER >= 110) ?? to - from;
  const ticks = Array.from(
    { length: Math.ceil((to - from) / step) + 1 },
    (_, index) => (Math.ceil(from / step) + index) * step,
  );
  for (const tick of ticks) box("stripe", Math.round(x(tick)), 0, 1, height);

  for (const { top, height: rowHeight, label, lane } of visible) {
    const picture = lane === null ? undefined : pictures.get(lane);
    const [y, highest] = [top - scroll, lane === null ? 0 : timeline.highest[lane]];
    if (lane === null) box("stripe", 0, y, width, rowHeight);
    else if (picture && highest > 0) paintCounter(picture.slices, y, rowHeight, highest);
    else if (picture) paintSlices(picture.slices, y, rowHeight);
    context.fillStyle = colour("failed");
    for (const mark of picture?.marks.map(x).filter((left) => left >= GUTTER) ?? []) {
      context.fillRect(mark - 0.5, y, 1.5, rowHeight);
      triangle(context, mark, y - 2);
    }
    const peak =
      lane !== null && highest > 0
        ? `, up to ${timeline.lanes[lane].kind === "memory" ? bytes(highest) : number(highest)}`
        : "";
    context.font = `${lane === null ? "600 " : ""}11px system-ui, sans-serif`;
    context.fillStyle = colour(label.startsWith(" ") ? "faint" : "text");
    write(label + peak, lane === null ? 10 : 18, y + Math.max(rowHeight / 2, 6), lane === null ? width : GUTTER - 24);
    context.font = "11px system-ui, sans-serif";
  }

  context.save();
  context.clip(new Path2D(`M${GUTTER} 0H${width}V${height}H${GUTTER}z`));
  if (range) {
    context.globalAlpha = 0.16;
    box("link", x(range[0]), 0, x(range[1]) - x(range[0]), height);
    context.globalAlpha = 1;
  }
  if (selection)
    paintSelection(context, colour("text"), selection, timeline.end, (spanId) => {
      const row = rows.find((row) => row.lane === spanId.lane);
      return {
        x: Math.min(Math.max(x(spanId.time), -1e4), 1e4),
        top: (row?.top ?? 0) - scroll,
        rowHeight: row?.height ?? 0,
      };
    });
  context.restore();

  box("card", 0, 0, width, AXIS - 2);
  box("line", 0, AXIS - 2, width, 1);
  context.fillStyle = colour("faint");
  const [unit, name] = to >= 1e9 ? [1e9, "s"] : [1e6, "ms"];
  for (const tick of ticks)
    context.fillText(
      `${(tick / unit).toFixed(Math.max(0, -Math.floor(Math.log10(step / unit) + 1e-9)))} ${name}`,
      x(tick) + 4,
      AXIS / 2 - 1,
    );
}

/**
 * Frames the call and its command, and draws the arrows.
 * @param {CanvasRenderingContext2D} context @param {string} colour @param {Selection} selection @param {number} end
 * @param {(spanId: SpanId) => {x: number, top: number, rowHeight: number}} locate
 */
function paintSelection(context, colour, { call, command, flows }, end, locate) {
  [context.strokeStyle, context.fillStyle, context.lineWidth] = [colour, colour, 2];
  /** @type {[SpanId, number][]} */
  const framed = [[call.span_id, call.duration_ns ?? end - call.span_id.time], ...(command ? [command] : [])];
  for (const [spanId, length] of framed) {
    const { x, top, rowHeight } = locate(spanId);
    context.strokeRect(x - 1, top, Math.max(locate({ ...spanId, time: spanId.time + length }).x - x, 2) + 1, rowHeight);
  }
  context.lineWidth = 1.5;
  for (const flow of flows) {
    const [from, to] = [locate(flow.from), locate(flow.to)];
    // The arrow meets a slice at its near edge, and leaves the labels alone.
    const down = to.top >= from.top ? 1 : -1;
    const [y0, y1] = [from.top + (down > 0 ? from.rowHeight : 0), to.top + (down > 0 ? 0 : to.rowHeight)];
    context.setLineDash(flow.is_wait ? [5, 3] : []);
    context.stroke(
      new Path2D(`M${from.x} ${y0}C${from.x} ${y0 + 24 * down} ${to.x} ${y1 - 30 * down} ${to.x} ${y1 - 6 * down}`),
    );
    context.fill(new Path2D(`M${to.x} ${y1}l-4 ${-8 * down}h8z`));
  }
}
