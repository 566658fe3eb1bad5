// The user's place is kept: the zoom, the scroll, the filters and the selection.

import assert from "node:assert/strict";
import { address, click, eventually, follow, holdAnswers, openTab, sees, viewOf } from "../steps.js";

const scrollOf = (page, selector) => page.locator(selector).evaluate((element) => element.scrollTop);
const firstRow = (page) => page.locator(".rows .row").first().innerText();

export async function restored(page) {
  await follow(page, { tab: "timeline" });
  await click(page, ".row", "clCreateContext");
  await sees(page, ".details h2", "clCreateContext");
  for (const key of "fwwwwwwwdddddddddd") await page.keyboard.press(key);
  await page.locator(".tracks").evaluate((tracks) => (tracks.scrollTop = 150));
  await page.locator(".rows").evaluate((rows) => (rows.scrollTop = 2000));
  await eventually(async () => assert(Number((await address(page)).row) > 50));
  const place = async () => [await address(page), await scrollOf(page, ".tracks"), await firstRow(page)];
  const before = await place();
  assert.equal(before[1], 150);

  const background = () => page.locator("body").evaluate((body) => getComputedStyle(body).backgroundColor);
  const light = await background();
  await click(page, "button", "Light / dark");
  assert.notEqual(await background(), light);
  assert.deepEqual(await place(), before);
  await click(page, "button", "Light / dark");
  for (const comeBack of [() => page.reload(), () => openTab(page, "Errors").then(() => openTab(page, "Timeline"))]) {
    await comeBack();
    await sees(page, ".details h2", "clCreateContext");
    await eventually(async () => assert.deepEqual(await place(), before));
  }
}

export async function back(page) {
  await openTab(page, "Timeline");
  await page.locator("[name=kernel]").fill("second");
  await sees(page, "output", /^2 calls$/);
  await click(page, ".row", "clEnqueueNDRangeKernel");
  await click(page, ".details a", "kernel first");
  await sees(page, ".details strong.mono", "first");
  await page.evaluate(() => history.back());
  await sees(page, ".details strong.mono", "second");
}

/** Links apply to the view as it is when they are clicked. A call's details start at their top. */
export async function linksKeepTheView(page) {
  await page.setViewportSize({ width: 1400, height: 640 });
  await follow(page, { tab: "timeline", kernel: "second" });
  await click(page, ".row", "clEnqueueNDRangeKernel");
  await sees(page, ".details", "Its command ran");
  await page.keyboard.press("w");
  await page.locator("[name=function]").fill("clEnq*");
  const view = await viewOf(page);
  const isKept = async () => assert.deepEqual([await viewOf(page), (await address(page)).function], [view, "clEnq*"]);
  await click(page, ".details a", "queue#1");
  await sees(page, ".details h2", "queue#1: ");
  await isKept();

  await page.locator(".details .row").last().click();
  await sees(page, ".details h3", "Arguments");
  assert.equal(await scrollOf(page, ".details"), 0);
  await page.evaluate(() => history.back());
  await sees(page, ".details h2", "queue#1: ");
  assert((await scrollOf(page, ".details")) > 0);

  await follow(page, { tab: "timeline", range: view.join(":") });
  await sees(page, "a", "List its calls");
  await page.keyboard.press("f");
  await page.locator("[name=function]").fill("clEnq*");
  await click(page, "a", "List its calls");
  await isKept();
}

/** `starts` are the times of all calls. */
export async function holdingDown(page, { starts }) {
  await openTab(page, "Timeline");
  await page.locator(".rows .row").first().click();
  await sees(page, ".details h2", "clGetPlatformIDs");
  const release = await holdAnswers(page);
  for (let repeat = 0; repeat < 40; repeat++) await page.keyboard.down("ArrowDown");
  await release();
  for (let repeat = 0; repeat < 10; repeat++) await page.keyboard.down("ArrowDown");
  await page.keyboard.up("ArrowDown");
  await eventually(async () => assert.equal((await address(page)).at, `0:${starts[50]}`));
  assert.equal(await page.locator(".rows .row[aria-selected=true]").count(), 1);
}

export async function manyPrograms(page) {
  const isInSight = (selector) =>
    page
      .locator(selector)
      .first()
      .evaluate((element) => {
        const { left, top } = element.getBoundingClientRect();
        return element.contains(document.elementFromPoint(left + 30, top + 5));
      });
  await openTab(page, "Programs");
  await click(page, ".programs .item", /program#2\s*failed/);
  await sees(page, ".line.warned", "#warning");
  assert(await isInSight(".line.blamed"));
  for (const number of [60, 125]) {
    await click(page, ".programs .item", new RegExp(`program#${number}\\D`));
    await sees(page, ".line", `number_${number}(`);
    assert((await isInSight(".line")) && (await isInSight(".item[aria-current]")));
  }
  await page.reload();
  await sees(page, ".line", "number_125(");
  assert(await isInSight(".item[aria-current]"));
}
