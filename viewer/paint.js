// Draws the timeline: its axis, its rows and what lies over them.

/** @import { Row } from "./layout.js" */
/** @import { Hazard, Picture, Selection, Timeline } from "./types.js" */
import { paintHazards, paintSelection } from "cltrace/arrows.js";
import { prepareCanvas } from "cltrace/dom.js";
import { bytes, number } from "cltrace/format.js";
import { AXIS, gutterOf } from "cltrace/layout.js";
import { triangle } from "cltrace/minimap.js";
import { paintCounter, paintSlices, paintUntimed } from "cltrace/slices.js";

/** The least pixels between two ticks of the axis. */
const TICK_GAP = 110;

/**
 * @typedef {object} Scene
 * @property {Row[]} rows
 * @property {number} scroll
 * @property {[number, number]} view
 * @property {[number, number]|null} range
 * @property {Map<number, Picture>} pictures
 * @property {Selection|null} selection
 * @property {Hazard[]} hazards
 */

/** A cleared canvas, with its scale of time. @param {HTMLCanvasElement} canvas @param {[number, number]} view */
function penFor(canvas, [from, to]) {
  const prepared = prepareCanvas(canvas);
  const [{ context, colour, width }, gutter] = [prepared, gutterOf(prepared.width)];
  return {
    ...prepared,
    gutter,
    x: (/** @type {number} */ time) => gutter + ((time - from) / (to - from)) * (width - gutter),
    /** @param {string} name @param {[number, number, number, number]} sides */
    box(name, ...sides) {
      context.fillStyle = colour(name);
      context.fillRect(...sides);
    },
    /** Shortens the text to fit. @param {string} whole @param {number} left @param {number} middle @param {number} maxWidth */
    write(whole, left, middle, maxWidth) {
      const text = whole.slice(0, 300);
      const fitting = Math.floor((text.length * maxWidth) / (context.measureText(text).width || 1));
      context.fillText(fitting >= text.length ? text : `${text.slice(0, Math.max(0, fitting - 2))}…`, left, middle);
    },
  };
}

/** @typedef {ReturnType<typeof penFor>} Pen */

/** @param {Pen} pen @param {Timeline} timeline @param {Row} row @param {Scene} scene */
function paintRow(pen, timeline, { top, height, label, lane }, { scroll, pictures }) {
  const [{ context, colour, gutter, width }, y] = [pen, top - scroll];
  if (lane === null) {
    pen.box("stripe", 0, y, width, height);
    [context.font, context.fillStyle] = ["600 11px system-ui, sans-serif", colour("text")];
    pen.write(label, 10, y + height / 2, width);
    context.font = "11px system-ui, sans-serif";
    return;
  }
  const [{ kind }, highest] = [timeline.lanes[lane], timeline.highest[lane]];
  const { slices = [], marks = [] } = pictures.get(lane) ?? {};
  const isCounter = kind === "depth" || kind === "memory";
  if (isCounter) paintCounter(pen, slices, y, height, highest, timeline.end);
  else if (kind === "untimed") paintUntimed(pen, slices, y, height);
  else paintSlices(pen, timeline, slices, y, height);
  context.fillStyle = colour("failed");
  for (const x of marks.map(([start]) => pen.x(start)).filter((x) => x >= gutter && x <= width)) {
    context.fillRect(x - 0.5, y, 1.5, height);
    triangle(context, x, y - 2);
  }
  const peak = isCounter ? `, up to ${kind === "memory" ? bytes(highest) : number(highest)}` : "";
  const indent = gutter < 150 ? 4 : 18;
  context.fillStyle = colour(label.startsWith(" ") ? "faint" : "text");
  pen.write(label + peak, indent, y + Math.max(height / 2, 6), gutter - indent - 6);
}

/** @param {HTMLCanvasElement} canvas @param {Timeline} timeline @param {Scene} scene */
export function paint(canvas, timeline, scene) {
  const pen = penFor(canvas, scene.view);
  const { context, width, height, gutter, colour, box, x } = pen;
  const [{ rows, scroll, range, selection }, [from, to]] = [scene, scene.view];

  const least = ((to - from) * TICK_GAP) / (width - gutter);
  const steps = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least)));
  const step = steps.find((step) => step >= least) ?? to - from;
  const ticks = Array.from(
    { length: Math.ceil((to - from) / step) + 1 },
    (_, index) => (Math.ceil(from / step) + index) * step,
  );
  for (const tick of ticks) box("stripe", Math.round(x(tick)), 0, 1, height);

  for (const row of rows)
    if (row.top + row.height > scroll && row.top < scroll + height) paintRow(pen, timeline, row, scene);

  context.save();
  context.clip(new Path2D(`M${gutter} 0H${width}V${height}H${gutter}z`));
  if (range) {
    context.globalAlpha = 0.16;
    box("link", x(range[0]), 0, x(range[1]) - x(range[0]), height);
    context.globalAlpha = 1;
  }
  if (selection) paintSelection(pen, scene, selection, timeline.end);
  paintHazards(pen, scene, timeline.end);
  context.restore();

  box("card", 0, 0, width, AXIS - 2);
  box("line", 0, AXIS - 2, width, 1);
  context.fillStyle = colour("faint");
  const [unit, name] = to >= 1e9 ? [1e9, "s"] : [1e6, "ms"];
  const decimals = Math.max(0, -Math.floor(Math.log10(step / unit) + 1e-9));
  for (const tick of ticks) context.fillText(`${(tick / unit).toFixed(decimals)} ${name}`, x(tick) + 4, AXIS / 2 - 1);
}
