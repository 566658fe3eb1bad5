// The pages show only what is so.

import assert from "node:assert/strict";
import { renameSync } from "node:fs";
import {
  FAILED,
  TRANSFER,
  WAIT,
  address,
  click,
  eventually,
  follow,
  openTab,
  pixels,
  sees,
  seesCall,
} from "../steps.js";

/** In an export that leaves calls out, each link leads to its call or to a list that has some. */
export async function everyLink(page, { calls }) {
  await sees(page, ".banner", `of the ${calls} calls`, "the tracer changed this run: --build-options");
  assert.equal(await page.locator(".banner:visible").count(), 2);
  await sees(page, "main", "Could save", "clFlush failed");
  const names = new Set();
  for (const tab of ["overview", "kernels", "programs", "errors", "leaks", "callers"]) {
    await page.evaluate((tab) => (location.hash = `tab=${tab}`), tab);
    await page.locator(`nav a[data-tab=${tab}][aria-current]`).waitFor();
    const links = page.locator("main a[href*='tab=timeline']");
    for (const href of new Set(await links.evaluateAll((all) => all.map((link) => link.hash)))) {
      await page.evaluate((hash) => (location.hash = hash), href);
      const at = new URLSearchParams(href.slice(1)).get("at");
      await sees(page, "output", /^[1-9][\d,]* calls? in this file$/);
      if (at === "first") await page.waitForFunction(() => !location.hash.includes("at=first"));
      else if (at) await seesCall(page, Number(at));
      if (at) names.add(await page.locator(".details h2").innerText());
    }
  }
  for (const name of ["clBuildProgram", "clEnqueueNDRangeKernel", "clEnqueueReadBuffer", "clFlush", "clCreateBuffer"])
    assert(names.has(name), name);

  await openTab(page, "Errors");
  await click(page, "a", "Show on the timeline");
  await sees(page, ".row", "param_value_size=199999,");
  await openTab(page, "Kernels");
  await click(page, "a", "read, up to");
  await click(page, ".details a", "buffer#1");
  await sees(page, ".details", "calls in this file", "cltrace view has the whole history", "clCreateBuffer(");
}

/** `gap` is in the banner, and `kind` in each verdict. */
export async function coverage(page, { gap, kind }) {
  for (const tab of ["Overview", "Timeline", "Kernels", "Programs", "Errors", "Leaks", "Callers"]) {
    await openTab(page, tab);
    await sees(page, ".banner", gap);
    if (["Overview", "Errors", "Leaks"].includes(tab)) await sees(page, "main", `in what was seen (${kind}`);
    const claims = /No errors|No leaks|released every object|Left at exit|(no command|no OpenCL program)\./;
    assert.doesNotMatch(await page.locator("main").innerText(), claims);
  }
}

/** A link to a call that the filter has left out selects no other. */
export async function leftOut(page, { time }) {
  await follow(page, { tab: "timeline", at: time });
  await sees(page, ".details", /No call begins at [\d.]+ s in what was seen \(filtered\)/);
}

/** `rows` are those of `report`, for a range that begins inside one call and ends inside another. */
export async function totals(page, { from, to, rows, calls }) {
  await follow(page, { tab: "timeline", range: `${from}:${to}` });
  await sees(page, ".details", "On the device");
  const shown = await page.locator(".details tbody tr").allInnerTexts();
  const cells = new Map(shown.map((row) => row.replace("µs", "us").split("\t")).map(([name, ...rest]) => [name, rest]));
  for (const [name, count, total] of rows) assert.deepEqual(cells.get(name), [String(count), total], name);
  assert.equal([...cells.keys()].filter((name) => name.startsWith("cl")).length, rows.length - 1);
  await click(page, "a", "List its calls");
  await sees(page, "output", new RegExp(`^${calls} calls$`));
}

/** `transfers` and `waits` are the shares of the range that the thread has spent in those. */
export async function proportions(page, { from, to, transfers, waits }) {
  await follow(page, { tab: "timeline", view: `${from}:${to}` });
  const [top, height, width] = [46, 22, (await page.locator(".tracks canvas").boundingBox()).width - 200];
  for (const [colour, expected] of [
    [TRANSFER, transfers],
    [WAIT, waits],
  ]) {
    const inRow = (await pixels(page, colour)).byRow.slice(top, top + height).reduce((sum, count) => sum + count);
    // Pixels that two classes share are counted for neither.
    const share = inRow / (height * width);
    assert(share < expected + 0.06 && share > expected - 0.25, `${share} is drawn for ${expected}`);
  }
}

/** A click selects the call that the tooltip names, however many lie under the pointer. */
export async function merged(page) {
  await openTab(page, "Timeline");
  const [canvas, { right }] = [page.locator(".tracks canvas"), await pixels(page, WAIT)];
  for (const x of [right - 40, right - 20, right - 5]) {
    await canvas.hover({ position: { x, y: 60 } });
    const [, name, duration] = /^(\w+).* · ([\d.]+ \S?s)/.exec(await page.locator(".tooltip").innerText());
    await canvas.click({ position: { x, y: 60 } });
    await sees(page, ".details", new RegExp(`^${name}.*, for ${duration},`));
  }
}

export async function typing(page, { hint }) {
  await openTab(page, "Timeline");
  await sees(page, ".row", "clCreateContext");
  const times = await page.locator(".rows .row > :first-child").allInnerTexts();
  for (const time of times.slice(2, 10)) {
    await page.locator("[name=from]").fill(time);
    await eventually(async () =>
      assert.equal(await page.locator(".rows .row > :first-child").first().innerText(), time),
    );
  }
  await page.locator("[name=from]").fill("soon");
  await sees(page, "output", "that is no time; write 1.5");
  assert.equal(await page.locator(".rows .row").count(), 0);
  await page.locator("[name=from]").fill("");
  await page.locator("[name=function]").fill("clFlush, clFinsih");
  await sees(page, "output", hint);
  await page.locator("[name=function]").fill("");
  await page.locator("[name=kernel]").fill("bulr");
  await sees(page, "output", "bulr matches no kernel; the nearest is blur");
}

export async function usedAfterRelease(page) {
  await click(page, "a.item", "clEnqueueReadBuffer");
  await click(page, ".details .pairs a", "buffer#1");
  await sees(page, ".details h2", "buffer#1: 3 calls");
  await sees(page, ".history > :last-child", "clEnqueueReadBuffer(");
}

export async function rebuilt(page) {
  await openTab(page, "Programs");
  await sees(page, ".programs .item", /program#1\s*built/, /program#1\s*failed/);
  await click(page, ".programs .item", /program#1\s*failed/);
  await sees(page, ".program", "gain.h");
  await sees(page, ".line.blamed", "the header is broken");
}

export async function demangled(page) {
  await openTab(page, "Programs");
  await sees(page, ".programs .item", "add()");
}

export async function hangFirst(page) {
  await sees(page, "main a.item", "failed with");
  assert.match(await page.locator("main a.item").first().innerText(), /clWaitForEvents did not return/);
  await page.locator("main a.item").first().click();
  await sees(page, ".details", "did not return", "no clSetUserEventStatus has completed");
  assert((await pixels(page, FAILED)).count > 10);
}

export async function waitList(page) {
  await follow(page, { tab: "timeline", kernel: "second" });
  await click(page, ".row", "clEnqueueNDRangeKernel");
  await sees(page, ".details .pairs", /event#1\s*kernel first\s*event#2\s*a user event/);
}

/** The trace is moved while its program runs, and moved back afterwards. */
export async function growing(page, { trace }) {
  const calls = async () => Number((await page.locator(".figures strong").nth(1).innerText()).replaceAll(",", ""));
  for (const [from, to] of [
    [trace, `${trace}.moved`],
    [`${trace}.moved`, trace],
  ]) {
    const before = await calls();
    renameSync(from, to);
    await Promise.all([page.waitForEvent("load"), click(page, "button", "Load its new calls")]);
    assert((await calls()) > before);
  }
  await openTab(page, "Leaks");
  await sees(page, "main", "in what was seen (running)");
  assert.equal((await address(page)).tab, "leaks");
}
