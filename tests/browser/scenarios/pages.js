// The pages other than the timeline, and the places where the page must open.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { click, openTab, sees } from "../steps.js";

export async function tables(page, { longest }) {
  await openTab(page, "Kernels");
  await sees(page, "tr", /^spin20\d/, "write, up to 1 MiB");
  await sees(page, ".histogram .axis", /^[\d.]+ \S?s[\d.]+ \S?s$/);
  const first = page.locator(".card", { hasText: "Transfers" }).locator("tbody tr").first();
  for (const direction of [/^write/, /^read/]) {
    await click(page, "th button", "Bytes");
    assert.match(await first.innerText(), direction);
  }

  await page.getByTitle("The longest launch").click();
  await sees(page, ".details", `Its command ran for ${longest.replace("us", "µs")}`);
  await openTab(page, "Kernels");
  const bars = await page.locator(".bars a").evaluateAll((all) => all.map((bar) => parseInt(bar.title)));
  assert.equal(
    bars.reduce((sum, count) => sum + count),
    20,
  );
  const highest = Math.max(...bars);
  await page.locator(".bars a").nth(bars.indexOf(highest)).click();
  await sees(page, "output", new RegExp(`^${highest} calls?$`));
  await click(page, ".chips button", "ran for");
  await sees(page, "output", /^81 calls$/);
}

export async function hostile(page) {
  await openTab(page, "Errors");
  await click(page, "a", "Show the whole source and log");
  await sees(page, ".line.blamed", "<script>");
  await sees(page, ".message", "error: expected identifier");
  for (const tab of ["Overview", "Timeline", "Kernels", "Errors", "Leaks"]) await openTab(page, tab);
  await sees(page, ".card", "Left at exit");
  await sees(page, "header", "<img src=x onerror=alert(1)>");
  assert.equal(await page.locator("body script, body img").count(), 0);
}

export async function ranges(page) {
  await openTab(page, "Kernels");
  await sees(page, "tr", /^frame3\d/, "whole <run>");
}

export async function empty(page) {
  await sees(page, "main", "The trace has no OpenCL call", "may not have reached its OpenCL code");
  for (const tab of ["Timeline", "Kernels", "Programs", "Errors", "Leaks"]) await openTab(page, tab);
  await sees(page, "main", "No leaks");
}

/** No page is wider than the window, and the timeline keeps all its parts. */
export async function narrow(page) {
  for (const width of [800, 380]) {
    await page.setViewportSize({ width, height: 740 });
    for (const tab of await page.locator("nav a").all()) {
      await tab.click();
      const overflows = (element) => element.scrollWidth > element.clientWidth;
      for (const part of ["html", "header", "main"])
        assert(!(await page.locator(part).evaluate(overflows)), `${part} of ${await tab.innerText()} at ${width}`);
    }
    await openTab(page, "Timeline");
    await page.getByLabel("Zoom in").click();
    await page.locator(".rows .row").first().click();
    await sees(page, ".details", "Arguments");
    for (const part of [".tracks", ".rows", ".details"]) {
      const box = await page.locator(part).boundingBox();
      assert(box.width >= 300 && box.height >= 100, `${part} at ${width}`);
    }
  }
}

/** As a CI service previews an artifact: in a frame that has no storage, with an address or without one. */
export async function sandboxed(page) {
  const [url, file] = [page.url(), fileURLToPath(page.url())];
  const quoted = readFileSync(file, "utf8").replaceAll("&", "&amp;").replaceAll('"', "&quot;");
  for (const [index, content] of [`src="${url}"`, `srcdoc="${quoted}"`].entries()) {
    writeFileSync(
      `${file}.${index}.html`,
      `<iframe sandbox="allow-scripts" width=1300 height=800 ${content}></iframe>`,
    );
    await page.goto(`${url}.${index}.html`);
    const frame = page.frameLocator("iframe");
    await click(frame, "button", "Light / dark");
    await click(frame, "a.item", "clEnqueueWriteBuffer failed");
    await sees(frame, ".details", "is past the 16384 bytes");
  }
}

export async function cutFile(page) {
  const [url, file] = [page.url(), fileURLToPath(page.url())];
  const whole = readFileSync(file, "utf8");
  for (const length of [whole.length - 200, whole.indexOf("H4sI"), whole.indexOf("cltrace/state.js")]) {
    writeFileSync(`${file}.${length}.html`, whole.slice(0, length));
    await page.goto(`${url}.${length}.html`);
    await sees(page, "p:visible, .banner:visible", "file is cut short");
  }
}
