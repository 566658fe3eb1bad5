// The whole run in a strip: when the host was in calls, when the device worked, and the failures.

/** @import { SpanId, Timeline } from "./types.js" */
import { el, prepareCanvas } from "cltrace/dom.js";

/** A triangle is hit from this many pixels to either side. */
export const MARK_REACH = 9;

/** A failure's mark. @param {CanvasRenderingContext2D} context @param {number} x @param {number} y */
export function triangle(context, x, y) {
  context.fill(new Path2D(`M${x - 6} ${y}h12l-6 9z`));
}

/**
 * @param {Timeline} timeline
 * @param {object} options
 * @param {(from: number, to: number) => void} options.onRange Gets the range that is dragged over. For a click, `from` equals `to`.
 * @param {(call: SpanId) => void} options.onFailure Gets the call whose triangle is clicked.
 * @param {() => [number, number]} [options.visible]
 */
export function minimap(
  { minimap: { host, device, untimed, marks }, end },
  { onRange, onFailure, visible = () => [0, end] },
) {
  const canvas = el("canvas", {
    class: "minimap",
    role: "img",
    "aria-label": "Host and device activity over the whole run",
  });
  const xOf = (/** @type {SpanId} */ mark) =>
    Math.min(Math.max((mark.time / end) * canvas.clientWidth, 6), canvas.clientWidth - 6);
  function draw() {
    if (!canvas.isConnected) return;
    const { context, width, height, colour, hatch } = prepareCanvas(canvas);
    const [step, row] = [width / host.length, (height - 4) / 2];
    /** @param {number[]} shares @param {string|CanvasPattern} style @param {number} bottom */
    function bars(shares, style, bottom) {
      context.fillStyle = style;
      for (const [bin, share] of shares.entries()) {
        const [barHeight, left] = [share && Math.max(2, share * row), Math.round(bin * step)];
        context.fillRect(left, bottom - barHeight, Math.round((bin + 1) * step) - left, barHeight);
      }
    }
    context.fillStyle = colour("stripe");
    for (const top of [1, row + 3]) context.fillRect(0, top, width, row);
    bars(host, colour("other"), row + 1);
    bars(untimed, hatch(), height - 1);
    bars(device, colour("launch"), height - 1);
    const [from, to] = visible().map((time) => (time / end) * width);
    context.fillStyle = colour("card");
    context.globalAlpha = 0.65;
    context.fillRect(0, 0, from, height);
    context.fillRect(to, 0, width, height);
    context.globalAlpha = 1;
    context.strokeStyle = colour("link");
    if (to - from < width) context.strokeRect(from, 0.5, Math.max(1, to - from), height - 1);
    context.fillStyle = colour("failed");
    for (const mark of marks) triangle(context, xOf(mark), 0);
  }
  const timeAt = (/** @type {PointerEvent} */ event) =>
    Math.min(Math.max(event.offsetX / canvas.clientWidth, 0), 1) * end;
  canvas.addEventListener("pointerdown", (down) => {
    const began = timeAt(down);
    canvas.setPointerCapture(down.pointerId);
    canvas.addEventListener(
      "pointerup",
      (up) => {
        const ended = Math.abs(up.clientX - down.clientX) < 4 ? began : timeAt(up);
        const distance = (/** @type {SpanId} */ mark) => Math.abs(xOf(mark) - down.offsetX);
        const [mark] = marks
          .filter((mark) => distance(mark) <= MARK_REACH)
          .sort((one, other) => distance(one) - distance(other));
        if (mark && began === ended && down.offsetY < 16) onFailure(mark);
        else onRange(Math.min(began, ended), Math.max(began, ended));
      },
      { once: true },
    );
  });
  new ResizeObserver(draw).observe(canvas);
  canvas.addEventListener("themechange", draw);
  return { canvas, draw };
}
