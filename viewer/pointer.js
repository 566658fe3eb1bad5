// What the mouse, the wheel and a finger do on the timeline.

/** @import { Scene } from "./paint.js" */
/** @import { State } from "./state.js" */
/** @import { Slice, Timeline } from "./types.js" */
import { markedPart } from "cltrace/arrows.js";
import { el, fill } from "cltrace/dom.js";
import { bytes, counted, number, time } from "cltrace/format.js";
import { AXIS, gutterOf } from "cltrace/layout.js";
import { MARK_REACH } from "cltrace/minimap.js";
import { captionOf } from "cltrace/slices.js";
import { navigate, state, toSelection, update } from "cltrace/state.js";

/** A narrow slice is hit from this many pixels away. */
const SLICE_REACH = 4;
export const NO_SELECTION = { at: "", seek: "", range: "", object: "" };

/** What the tooltip names, and what a click then does. @typedef {{text: string, changes: Partial<State>}} Target */
/** @typedef {{timeAt: (x: number) => number, pan: (pixels: number) => void, zoom: (factor: number, x: number) => void}} Camera */

/** A merged slice stands for its longest span. @param {Timeline} timeline @param {number} lane @param {Slice} slice @returns {Target} */
function targetOf({ lanes, tags }, lane, [first, length, tag, count, offset = 0, duration = length]) {
  const { kind } = lanes[lane];
  if (kind === "memory") return { text: bytes(length), changes: NO_SELECTION };
  if (kind === "depth") return { text: `${counted(length, "command")} in the queue`, changes: NO_SELECTION };
  if (kind === "untimed") {
    const text = "Commands that were not timed were in the queue. They ran at some time in this stretch.";
    return { text, changes: { ...NO_SELECTION, range: `${first}:${first + length}` } };
  }
  const start = first + offset;
  const outcome = tags[tag].class === "in_flight" ? "did not return" : time(duration);
  const among = count ? `, the longest of ${number(count)}` : "";
  const isRange = kind === "ranges" || kind === "waiting";
  return {
    text: `${captionOf(tags[tag])}${tags[tag].class === "failed" ? " failed" : ""} · ${outcome}${among}`,
    changes: isRange ? { ...NO_SELECTION, range: `${start}:${start + duration}` } : toSelection({ lane, time: start }),
  };
}

/**
 * What is at a time on a row. Marks come before slices, and are easier to hit near their tips.
 * @param {Timeline} timeline @param {Scene} scene @param {number} lane @param {number} at
 * @param {number} perPixel The time that a pixel stands for. @param {boolean} isNearTop @returns {Target|undefined}
 */
function targetOnLane(timeline, { pictures, hazards }, lane, at, perPixel, isNearTop) {
  const { slices = [], marks = [] } = pictures.get(lane) ?? {};
  /** @template T @param {T[]} items @param {number} reach @param {(item: T) => number} distance */
  const nearest = (items, reach, distance) =>
    items.filter((item) => distance(item) <= reach * perPixel).sort((one, other) => distance(one) - distance(other))[0];
  const markReach = isNearTop ? MARK_REACH : SLICE_REACH;
  const mark = nearest(marks, markReach, ([start]) => Math.abs(start - at));
  if (mark) return targetOf(timeline, lane, mark);
  const ends = hazards.flatMap(({ finding, ends }) => ends.map((end) => ({ finding, ...markedPart(end).span_id })));
  const end = nearest(ends, markReach, (end) => (end.lane === lane ? Math.abs(end.time - at) : Infinity));
  if (end) return { text: end.finding.headline, changes: toSelection(end) };
  const slice = ["depth", "memory"].includes(timeline.lanes[lane].kind)
    ? slices.findLast(([start]) => start <= at)
    : nearest(slices, SLICE_REACH, ([start, length]) => Math.max(start - at, at - start - length, 0));
  return slice && targetOf(timeline, lane, slice);
}

/** @param {HTMLCanvasElement} canvas @param {Timeline} timeline @param {Scene} scene @param {Camera} camera */
export function listenToPointer(canvas, timeline, scene, { timeAt, pan, zoom }) {
  const pointer = { x: NaN, tooltip: el("div", { class: "tooltip", hidden: "" }) };

  /** @param {MouseEvent} event @returns {Target|undefined} */
  function hit({ offsetX: x, offsetY }) {
    const [y, gutter] = [offsetY + scene.scroll, gutterOf(canvas.clientWidth)];
    if (offsetY < AXIS) return undefined;
    const perPixel = timeAt(gutter + 1) - timeAt(gutter);
    // A later row is drawn over an earlier one, and its marks reach into it.
    for (const { top, height, lane, process } of scene.rows.toReversed()) {
      if (y < top - 2 || y > top + height + 1) continue;
      if (lane === null) {
        const toggled = new Set(state.toggled.split(",").filter(Boolean));
        if (!toggled.delete(String(process))) toggled.add(String(process));
        return { text: "", changes: { toggled: [...toggled].join() } };
      }
      const target = x >= gutter - MARK_REACH && targetOnLane(timeline, scene, lane, timeAt(x), perPixel, y < top + 12);
      if (target) return target;
    }
    return undefined;
  }

  /** @param {MouseEvent} event */
  function hover(event) {
    const [text, { tooltip }] = [hit(event)?.text, pointer];
    [pointer.x, tooltip.hidden] = [event.offsetX, !text];
    fill(tooltip, text);
    tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 4))}px`;
    tooltip.style.top = `${event.clientY + 16}px`;
  }

  /** @type {{x: number, time: number, hasMoved: boolean}|null} */
  let drag = null;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button === 2) return;
    drag = { x: event.offsetX, time: timeAt(event.offsetX), hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag || (!drag.hasMoved && Math.abs(event.offsetX - drag.x) <= 3)) return hover(event);
    if (event.shiftKey || event.buttons === 4 || event.pointerType === "touch") {
      pan(drag.x - event.offsetX);
      drag.x = event.offsetX;
    } else {
      const ends = [drag.time, timeAt(event.offsetX)].map(Math.round).sort((one, other) => one - other);
      (drag.hasMoved ? update : navigate)({ ...NO_SELECTION, range: ends.join(":") });
    }
    drag.hasMoved = true;
  });
  canvas.addEventListener("pointerup", (event) => {
    if (drag?.hasMoved === false) navigate(hit(event)?.changes ?? NO_SELECTION);
    drag = null;
  });
  canvas.addEventListener("pointercancel", () => (drag = null));
  canvas.addEventListener("pointerleave", () => ([pointer.x, pointer.tooltip.hidden] = [NaN, true]));
  canvas.addEventListener(
    "wheel",
    (event) => {
      const { deltaX, deltaY } = event;
      if (event.ctrlKey || event.metaKey)
        zoom(2 ** (Math.sign(deltaY) * Math.min(Math.abs(deltaY) / 30, 0.6)), event.offsetX);
      else if (event.shiftKey) pan(deltaX + deltaY);
      else if (Math.abs(deltaX) > Math.abs(deltaY)) pan(deltaX);
      else return;
      event.preventDefault();
    },
    { passive: false },
  );
  return pointer;
}
