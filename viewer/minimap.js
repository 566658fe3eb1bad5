// The whole run in a strip: when the host was in calls, when the device worked, and the failures.

import { el, prepareCanvas } from "cltrace/dom.js";

/** A failure's mark. @param {CanvasRenderingContext2D} context @param {number} x @param {number} y */
export function triangle(context, x, y) {
  context.fill(new Path2D(`M${x - 5} ${y}h10l-5 8z`));
}

/**
 * @param {import("./types.js").Timeline} timeline
 * @param {(from: number, to: number) => void} onChoose Gets the range that is dragged over. For a click, `from` equals `to`.
 * @param {() => [number, number]|null} visible
 */
export function minimap({ minimap: { host, device, marks }, end }, onChoose, visible = () => null) {
  const canvas = el("canvas", {
    class: "minimap",
    role: "img",
    "aria-label": "Host and device activity over the whole run",
  });
  function draw() {
    const { context, width, height, colour } = prepareCanvas(canvas);
    const [step, row] = [width / host.length, (height - 4) / 2];
    for (const [index, shares] of [host, device].entries()) {
      context.fillStyle = colour("stripe");
      context.fillRect(0, index * (row + 2) + 1, width, row);
      context.fillStyle = colour(index ? "launch" : "other");
      for (const [bin, share] of shares.entries()) {
        const [barHeight, left] = [share && Math.max(2, share * row), Math.round(bin * step)];
        context.fillRect(left, index * (row + 2) + 1 + row - barHeight, Math.round((bin + 1) * step) - left, barHeight);
      }
    }
    const [from, to] = (visible() ?? [0, end]).map((time) => (time / end) * width);
    context.fillStyle = colour("card");
    context.globalAlpha = 0.65;
    context.fillRect(0, 0, from, height);
    context.fillRect(to, 0, width, height);
    context.globalAlpha = 1;
    context.strokeStyle = colour("link");
    if (to - from < width) context.strokeRect(from, 0.5, Math.max(1, to - from), height - 1);
    context.fillStyle = colour("failed");
    for (const bin of marks) triangle(context, Math.min(Math.max((bin + 0.5) * step, 5), width - 5), 0);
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
        onChoose(Math.min(began, ended), Math.max(began, ended));
      },
      { once: true },
    );
  });
  new ResizeObserver(draw).observe(canvas);
  return { canvas, draw };
}
