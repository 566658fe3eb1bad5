// Callers, sampled timing, hazards, and what commands read and write. All but `hazard` run on the trace of heat.c.

import assert from "node:assert/strict";
import { HAZARD, UNTIMED, click, follow, openTab, pixels, sees } from "../steps.js";

export async function failedBuild(page) {
  await sees(page, "main", "It ran on NVIDIA", "clBuildProgram failed");
  await openTab(page, "Programs");
  await sees(page, ".line.blamed mark", /^RATE$/);
  await sees(page, ".message", "undeclared identifier 'RATE'");
}

export async function callers(page) {
  await openTab(page, "Callers");
  await sees(page, "tr", /^spread heat.c:35.*3,0003,000clEnqueueNDRangeKernel$/);
  const frames = async (measure) => {
    await click(page, ".choices a", measure);
    return page.locator(".frame").allInnerTexts();
  };
  assert.deepEqual(await frames("Memory at the peak"), ["main heat.c:64 512 KiB"]);
  assert.deepEqual(await frames("Bytes moved"), [
    "main heat.c:69 1.00 MiB",
    "download heat.c:48 1.00 MiB",
    "main heat.c:66 256 KiB",
  ]);
  const widths = await page.locator(".frame").evaluateAll((all) => all.map((frame) => frame.offsetWidth));
  assert(Math.abs(widths[0] / widths[2] - 4) < 0.05);
  assert((await frames("Device time")).some((frame) => frame.startsWith("spread heat.c:35 ~")));

  await click(page, ".frame", "main heat.c:68");
  assert.equal(await page.locator(".frame").count(), 2);
  await click(page, "a", "List its 3,000 calls");
  await sees(page, "output", /^3,000 calls$/);
  await sees(page, ".details", "spread heat.c:35");
  await openTab(page, "Callers");
  await click(page, "td a", "build heat.c:25");
  await sees(page, "output", /^2 calls$/);
  await sees(page, ".details", "CL_BUILD_PROGRAM_FAILURE");
}

/** `from` and `to` are two launches, and most of those between them are not timed. */
export async function sampled(page, { from, to, total }) {
  await follow(page, { tab: "timeline", view: `${from}:${to}`, range: `${from}:${to}` });
  await sees(page, ".legend", "not timed");
  await sees(
    page,
    ".details tr",
    page.url().startsWith("file:") ? /^spread500.* in the \d+ timed$/ : `spread500~${total.replace("us", "µs")}`,
  );
  await page.keyboard.press("Escape");
  const inQueueRow = (await pixels(page, UNTIMED)).byRow.slice(70, 92);
  assert(
    inQueueRow.every((count) => count > 100),
    `the queue's row has stripes: ${inQueueRow}`,
  );
  await page.locator(".tracks canvas").hover({ position: { x: 1300, y: 120 } });
  const depth = parseInt(await page.locator(".tooltip", { hasText: "in the queue" }).innerText());
  assert(depth < 300, `${depth} of the 500 are in the queue, though a later one has run`);
  await page.locator("[name=function]").fill("clEnqueueNDRangeKernel");
  await page.locator("[name=from]").fill(`${from}ns`);
  await sees(page, "output", /^[12],\d+ calls$/);
  await click(page, ".rows .row", "spread(");
  await sees(page, ".details", "was not timed");
}

export async function readsAndWrites(page) {
  await follow(page, { tab: "timeline", function: "clEnqueueWriteBuffer", at: "first" });
  await click(page, ".details a", "buffer#1");
  await sees(page, ".history", "clEnqueueReadBuffer(");
  const uses = await page.locator(".history .use").allInnerTexts();
  const whole = "bytes 0 to 262143";
  assert.deepEqual(uses.slice(0, 3), [`writes ${whole}`, `reads ${whole}`, `writes ${whole}`]);
  assert.equal(uses.at(-1), `reads ${whole}`);
}

/** Kernel `consume` does not wait for `produce`, which is on another queue. */
export async function hazard(page, { help }) {
  await page.locator("main a.item").first().click();
  await sees(page, ".details", "consume", "produce", help);
  const { first, last } = await pixels(page, HAZARD);
  assert(last.y - first.y > 50, "the marks reach from one queue to the other");
  const canvas = page.locator(".tracks canvas");
  await canvas.click({ position: { x: first.x, y: first.y + 6 } });
  await sees(page, ".details strong.mono", "produce");
  await sees(page, ".details", "This is the other call of that finding", help);
}
