// Draws what lies over the lanes: the selection with its arrows, and the hazards.

/** @import { Pen, Scene } from "./paint.js" */
/** @import { Hazard, Located, Placed, Selection, SpanId } from "./types.js" */

/** What stands for a call in a hazard: its command, if that was timed. @param {Located} located */
export const markedPart = ({ call, command }) => (command && command.duration_ns !== null ? command : call);

/** The hazards that a call is in. @param {Hazard[]} hazards @param {SpanId|undefined} call */
export const hazardsOf = (hazards, call) =>
  hazards.filter(({ ends }) => ends.some((end) => end.call.span_id.time === call?.time));

/** Where a span starts on the canvas. @param {Pen} pen @param {Scene} scene @param {SpanId} spanId */
function locate({ x }, { rows, scroll }, { lane, time }) {
  const { top = 0, height = 0 } = rows.find((row) => row.lane === lane) ?? {};
  return { x: Math.min(Math.max(x(time), -1e4), 1e4), top: top - scroll, height };
}

/** @param {Pen} pen @param {Scene} scene @param {Placed} placed @param {number} end */
function frame(pen, scene, { span_id: spanId, duration_ns: duration }, end) {
  const { x, top, height } = locate(pen, scene, spanId);
  const right = locate(pen, scene, { ...spanId, time: duration === null ? end : spanId.time + duration }).x;
  pen.context.lineWidth = 2;
  pen.context.strokeRect(x - 1, top, Math.max(right - x, 2) + 1, height);
}

/** Returns the arrow's middle. @param {Pen} pen @param {Scene} scene @param {SpanId} start @param {SpanId} end @param {number[]} dashes */
function arrow(pen, scene, start, end, dashes) {
  const [{ context }, from, to] = [pen, locate(pen, scene, start), locate(pen, scene, end)];
  // The arrow meets a slice at its near edge, and leaves the labels alone.
  const down = to.top >= from.top ? 1 : -1;
  const [y0, y1] = [from.top + (down > 0 ? from.height : 0), to.top + (down > 0 ? 0 : to.height)];
  context.lineWidth = 1.5;
  context.setLineDash(dashes);
  context.stroke(
    new Path2D(`M${from.x} ${y0}C${from.x} ${y0 + 24 * down} ${to.x} ${y1 - 30 * down} ${to.x} ${y1 - 6 * down}`),
  );
  context.setLineDash([]);
  context.fill(new Path2D(`M${to.x} ${y1}l-4 ${-8 * down}h8z`));
  return { x: (from.x + to.x) / 2, y: (y0 + y1) / 2 };
}

/** @param {Pen} pen @param {Scene} scene @param {Selection} selection @param {number} end */
export function paintSelection(pen, scene, { call, command, waits }, end) {
  pen.context.strokeStyle = pen.context.fillStyle = pen.colour("text");
  frame(pen, scene, call, end);
  if (!command) return;
  if (command.duration_ns !== null) frame(pen, scene, command, end);
  arrow(pen, scene, call.span_id, command.span_id, []);
  for (const { from, to } of waits) arrow(pen, scene, from, to, [5, 3]);
}

/** Marks each command, and joins the two. The selected hazard's label says what is missing. @param {Pen} pen @param {Scene} scene @param {number} end */
export function paintHazards(pen, scene, end) {
  const { context, colour, write, gutter, width } = pen;
  const selected = scene.hazards.find(({ finding }) => finding.start_ns === scene.selection?.call.span_id.time);
  for (const hazard of scene.hazards) {
    context.strokeStyle = context.fillStyle = colour("hazard");
    const parts = hazard.ends.map(markedPart);
    for (const part of parts) {
      const { x, top } = locate(pen, scene, part.span_id);
      frame(pen, scene, part, end);
      context.fill(new Path2D(`M${x} ${top - 5}l6 6l-6 6l-6 -6z`));
    }
    if (parts.length < 2) continue;
    const middle = arrow(pen, scene, parts[0].span_id, parts[1].span_id, [2, 3]);
    const help = hazard.finding.causes[0]?.help;
    if (hazard !== selected || !help || middle.x < gutter || middle.x > width) continue;
    const labelWidth = Math.min(context.measureText(help).width + 9, width - gutter - 8);
    const left = Math.max(gutter, Math.min(middle.x + 10, width - labelWidth - 4));
    context.fillRect(left, middle.y - 8, labelWidth, 16);
    context.fillStyle = colour("card");
    write(help, left + 4, middle.y, labelWidth - 8);
  }
}
