// Moving about the timeline, and selecting on it.

import assert from "node:assert/strict";
import { FAILED, KERNEL, address, click, holdAnswers, openTab, pixels, sees, viewOf } from "../steps.js";

export async function failure(page) {
  await sees(page, "main", "exited with status 0", "It ran on ", "(-30), 10 times", "Where the time went");
  await click(page, "a.item", "clEnqueueWriteBuffer failed");
  await sees(page, ".details", "offset 4 + size 16384 is past the 16384 bytes", "pipeline.c:", "blocking_write");
  await sees(page, ".row[aria-selected=true]", /clEnqueueWriteBuffer\(.*main pipeline.c:\d+/);
  await click(page, ".details .pairs a", "buffer#1");
  await sees(page, ".details", "buffer#1: 24 calls", "clCreateBuffer(", "clReleaseMemObject(");
  await click(page, ".details .row", "clEnqueueNDRangeKernel");
  await sees(page, ".details", "buffer#1 (16384 B)", "Its command ran for");

  await page.getByLabel("failed").check();
  await sees(page, "output", /^10 calls$/);
  await page.getByLabel("failed").uncheck();
  await page.locator("[name=function]").fill("clFin*");
  // The list of failed calls was as long, so the count does not show that this one has come.
  await sees(page, ".rows .row:first-of-type", "clFinish(");
  await sees(page, "output", /^10 calls$/);
  await page.locator(".rows").press("End");
  await sees(page, ".details h2", "clFinish");
  await page.keyboard.press("5");
  await sees(page, ".card.error", "Help: offsets and sizes are in bytes");
}

export async function moving(page) {
  await openTab(page, "Timeline");
  const canvas = page.locator(".tracks canvas");
  await canvas.click({ position: (await pixels(page, KERNEL)).last });
  await sees(page, ".details", "spin", "Waits for", "clEnqueueWriteBuffer", "local (512 B)");
  await page.keyboard.press("f");
  const [from, to] = await viewOf(page);
  // The keys go on working while a box has the focus.
  await page.getByLabel("failed").check();
  await page.keyboard.press("w");
  const zoomed = await viewOf(page);
  assert(zoomed[1] - zoomed[0] < 0.8 * (to - from));
  await page.keyboard.press("a");
  assert((await viewOf(page))[0] < zoomed[0]);
  await canvas.hover();
  await page.keyboard.down("Control");
  await page.mouse.wheel(0, 120);
  await page.keyboard.up("Control");
  const wider = await viewOf(page);
  assert(wider[1] - wider[0] > 1.2 * (zoomed[1] - zoomed[0]));
  await page.keyboard.press("Escape");
  await sees(page, ".details", "Click a call");
  await page.keyboard.press("f");
  assert.equal(await viewOf(page), undefined);

  const box = await canvas.boundingBox();
  await page.mouse.move(box.x + 100, box.y + 50);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width - 1, box.y + 50, { steps: 3 });
  await page.mouse.up();
  await sees(page, ".details tr", /^spin20\d/, /^clSetKernelArg60\d/);
}

/** A triangle is hit from its edge, on the minimap too, and the tooltip names its call. */
export async function triangles(page) {
  await openTab(page, "Timeline");
  const { first } = await pixels(page, FAILED);
  const beside = { x: first.x - 2, y: first.y + 3 };
  await page.locator(".tracks canvas").hover({ position: beside });
  await sees(page, ".tooltip", "clEnqueueWriteBuffer failed");
  await page.locator(".tracks canvas").click({ position: beside });
  await sees(page, ".details", "CL_INVALID_VALUE");
  await page.keyboard.press("Escape");
  await sees(page, ".details", "Click a call");
  await page.locator(".minimap").click({ position: (await pixels(page, FAILED, ".minimap")).first });
  await sees(page, ".details", "CL_INVALID_VALUE");
}

export async function slowAnswers(page) {
  await openTab(page, "Timeline");
  await sees(page, ".row", "clCreateContext");
  const release = await holdAnswers(page);
  await click(page, ".row", "clCreateContext");
  await page.waitForFunction(() => getComputedStyle(document.body, "::after").animationName === "working");
  await release();
  await sees(page, ".details h2", "clCreateContext");
  await address(page);
  assert.equal(await page.locator(".working, [aria-busy=true]").count(), 0);
}

/** Also the preview that a large trace has while it loads. */
export async function millions(page, { calls }) {
  await sees(page, "main", "clFlush failed", "clFinish failed");
  await openTab(page, "Timeline");
  await sees(page, "output", `${calls.toLocaleString("en")} calls`);
  const { left, right } = await pixels(page, FAILED);
  assert(right - left > 100, "both failures are in sight");
  await page.locator(".rows").evaluate((rows) => (rows.scrollTop = rows.scrollHeight));
  await sees(page, ".row.failed", "clFinish(");
  await page.locator(".rows").evaluate((rows) => (rows.scrollTop = rows.scrollHeight / 2));
  await page.locator(".row.failed").waitFor({ state: "detached" });
  assert((await page.locator(".row").count()) < 50);

  let isLoading = true;
  const loading = { status: 202, json: { progress: 0.5, has_preview: true } };
  await page.route("**/ask", (route) => (isLoading ? route.fulfill(loading) : route.continue()));
  try {
    await page.goto(page.url().split("#")[0]);
    await sees(page, ".banner", "is from the first 262,144 calls");
    await openTab(page, "Leaks");
    await sees(page, "main", "Leaks are known once the whole trace is read");
    await openTab(page, "Errors");
    await sees(page, "main", "1 error in what was seen (preview)");
    await openTab(page, "Timeline");
    await sees(page, "output", "262,144 calls");
    isLoading = false;
    await sees(page, "output", `${calls.toLocaleString("en")} calls`);
    assert.equal(await page.locator(".banner:visible").count(), 0);
  } finally {
    await page.unrouteAll({ behavior: "ignoreErrors" });
  }
}
