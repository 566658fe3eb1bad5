// What a user does with the trace of each of the tests' programs, and what must be shown.

import assert from "node:assert/strict";

const sees = (page, selector, ...texts) =>
  Promise.all(texts.map((text) => page.locator(selector, { hasText: text }).first().waitFor()));
const openTab = (page, name) => page.locator("nav a", { hasText: name }).click();
const choice = async (page, key) => (
  await page.waitForTimeout(300),
  new URLSearchParams(new URL(page.url()).hash.slice(1)).get(key)
);
const viewOf = async (page) => (await choice(page, "view"))?.split(":").map(Number);

/** The pixels of the timeline that have a colour. */
async function pixels(page, colour) {
  await page.locator(`.tracks canvas[data-drawn="${(await choice(page, "view")) ?? ""}"]`).waitFor();
  return page.locator(".tracks canvas").evaluate((canvas, [red, green, blue]) => {
    const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const found = [];
    for (let at = 0; at < data.length; at += 4) {
      if (data[at] === red && data[at + 1] === green && data[at + 2] === blue)
        found.push({ x: (at / 4) % width, y: Math.floor(at / 4 / width) });
    }
    return found;
  }, colour);
}
const FAILED = [0xd5, 0x5e, 0x00];
const KERNEL = [0x00, 0x72, 0xb2];

export const scenarios = {
  async failure(page) {
    await sees(
      page,
      "main",
      "exited with status 0",
      "It ran on ",
      "CL_INVALID_VALUE (-30), 10 times",
      "Where the time went",
    );
    await page.locator("a.item", { hasText: "clEnqueueWriteBuffer failed" }).click();
    await sees(page, ".details", "offset 4 + size 16384 is past the 16384 bytes", "pipeline.c:", "blocking_write");
    await sees(page, ".row[aria-selected=true]", "clEnqueueWriteBuffer(");
    await page.locator(".details .pairs a", { hasText: "buffer#1" }).click();
    await sees(page, ".details", "buffer#1: 24 calls", "clCreateBuffer(", "clReleaseMemObject(");
    await page.locator(".details .row", { hasText: "clEnqueueNDRangeKernel" }).first().click();
    await sees(page, ".details .row[aria-selected=true]", "clEnqueueNDRangeKernel(");
    await page.getByText("Back to the call").click();
    await sees(page, ".details", "buffer#1 (16384 B)", "Its command ran for");

    await page.getByLabel("failed").check();
    await sees(page, "output", /^10 calls$/);
    await page.getByLabel("failed").uncheck();
    await page.locator("[name=function]").fill("clFin*");
    await sees(page, "output", /^10 calls$/);
    await page.locator("[name=from]").fill("soon");
    await sees(page, "output", "write 1.5");
    await page.locator("[name=from]").fill("");
    await page.locator(".rows").press("End");
    await sees(page, ".details h2", "clFinish");

    const [view, at] = [await choice(page, "view"), await choice(page, "at")];
    await page.reload();
    await sees(page, ".details h2", "clFinish");
    assert.deepEqual(
      [await choice(page, "view"), await choice(page, "at"), await page.locator("[name=function]").inputValue()],
      [view, at, "clFin*"],
    );
    await page.keyboard.press("5");
    await sees(page, ".card.error", "Help: offsets and sizes are in bytes");
  },

  async moving(page) {
    await openTab(page, "Timeline");
    const canvas = page.locator(".tracks canvas");
    const kernel = (await pixels(page, KERNEL)).at(-1);
    await canvas.click({ position: kernel });
    await sees(page, ".details", "spin", "after the 1 command in its wait list", "local (512 B)");
    await page.keyboard.press("f");
    const [from, to] = await viewOf(page);
    await page.keyboard.press("w");
    const zoomed = await viewOf(page);
    assert(zoomed[1] - zoomed[0] < 0.8 * (to - from));
    await page.keyboard.press("a");
    assert((await viewOf(page))[0] < zoomed[0]);
    await page.keyboard.down("Control");
    for (let turn = 0; turn < 40; turn++) await page.mouse.wheel(0, 120);
    await page.keyboard.up("Control");
    assert.equal(await viewOf(page), undefined);

    const box = await canvas.boundingBox();
    await page.mouse.move(box.x + 100, box.y + 50);
    await page.mouse.down();
    await page.mouse.move(box.x + box.width - 1, box.y + 50, { steps: 3 });
    await page.mouse.up();
    await sees(page, ".details tr", /^spin20\d/, /^clSetKernelArg60\d/);

    await openTab(page, "Kernels");
    await sees(page, "tr", /^spin20\d/, "write, up to 1 MiB");
    assert.equal(await page.locator(".histogram").count(), 3);
    const first = page.locator(".card", { hasText: "Transfers" }).locator("tbody tr").first();
    for (const direction of [/^write/, /^read/]) {
      await page.getByRole("button", { name: "Bytes" }).click();
      assert.match(await first.innerText(), direction);
    }
    const background = () => page.locator("body").evaluate((body) => getComputedStyle(body).backgroundColor);
    const light = await background();
    await page.getByText("Light / dark").click();
    assert.notEqual(await background(), light);
  },

  async million(page) {
    await sees(page, "main", "clFlush failed", "clFinish failed");
    await openTab(page, "Timeline");
    await sees(page, "output", "1,000,007 calls");
    const columns = (await pixels(page, FAILED)).map(({ x }) => x);
    assert(Math.max(...columns) - Math.min(...columns) > 100, "both failures are in sight");
    await page.locator(".rows").evaluate((rows) => (rows.scrollTop = rows.scrollHeight));
    await sees(page, ".row.failed", "clFinish(");
    await page.locator(".rows").evaluate((rows) => (rows.scrollTop = rows.scrollHeight / 2));
    await sees(page, ".row", "clGetPlatformInfo(");
    assert((await page.locator(".row").count()) < 50);
  },

  async shortened(page) {
    await sees(page, ".banner", "of the 1000007 calls");
    await sees(page, "main", "1,000,007");
    await page.locator("a.item", { hasText: "clFinish failed" }).click();
    await sees(page, ".details", "command_queue is NULL", "long_run.c:");
  },

  async hostile(page) {
    await openTab(page, "Errors");
    await page.getByText("Show the whole source and log").click();
    await sees(page, ".line.blamed", "<script>");
    await sees(page, ".message", "error: expected identifier");
    for (const tab of ["Overview", "Timeline", "Kernels", "Errors", "Leaks"]) await openTab(page, tab);
    await sees(page, ".card", "Left at exit");
    await sees(page, "header", "<img src=x onerror=alert(1)>");
    assert.equal(await page.locator("body script, body img").count(), 0);
  },

  async hang(page) {
    await page.locator("a.item", { hasText: "clWaitForEvents did not return" }).click();
    await sees(page, ".details", "did not return", "no clSetUserEventStatus has completed");
    assert((await pixels(page, FAILED)).length > 10);
  },

  async ranges(page) {
    await openTab(page, "Kernels");
    await sees(page, "tr", /^frame3\d/, "whole <run>");
  },

  async empty(page) {
    await sees(page, "main", "The trace has no OpenCL call", "may not have reached its OpenCL code");
    for (const tab of ["Timeline", "Kernels", "Programs", "Errors", "Leaks"]) await openTab(page, tab);
    await sees(page, "main", "No leaks");
  },

  async preview(page) {
    await sees(page, ".figures", "3,000,001");
    let isLoading = true;
    const loading = { status: 202, json: { progress: 0.5, has_preview: true } };
    await page.route("**/ask", (route) => (isLoading ? route.fulfill(loading) : route.continue()));
    await page.goto(page.url().split("#")[0]);
    await sees(page, ".banner", "is from the first 262,144 calls");
    await openTab(page, "Timeline");
    await page.getByText("262,144 calls", { exact: true }).waitFor();
    isLoading = false;
    await page.getByText("3,000,001 calls").waitFor();
    assert.equal(await page.locator(".banner:visible").count(), 0);
  },

  async cut(page) {
    await sees(page, ".banner", "is cut");
    for (const tab of ["Overview", "Errors", "Leaks"]) {
      await openTab(page, tab);
      await sees(page, "main", "in what was seen (cut");
      assert.doesNotMatch(await page.locator("main").innerText(), /No errors|No leaks/);
    }
  },

  async growing(page) {
    const calls = async () => Number((await page.locator(".figures strong").nth(1).innerText()).replaceAll(",", ""));
    const before = await calls();
    await Promise.all([page.waitForEvent("load"), page.getByText("Load its new calls").click()]);
    assert((await calls()) > before);
  },
};
