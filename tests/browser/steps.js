// What the scenarios share: ways to act as a user, and to read what the page shows.

import assert from "node:assert/strict";

export const FAILED = [0xd5, 0x5e, 0x00];
export const KERNEL = [0x00, 0x72, 0xb2];
export const TRANSFER = [0x00, 0x9e, 0x73];
export const HAZARD = [0x8e, 0x24, 0xaa];
export const UNTIMED = [0xb5, 0xd9, 0xf0];
export const WAIT = [0xe6, 0x9f, 0x00];

export async function sees(page, selector, ...texts) {
  for (const text of texts) await page.locator(selector, { hasText: text }).first().waitFor();
}

export const click = (page, selector, text) => page.locator(selector, { hasText: text }).first().click();
export const openTab = (page, name) => click(page, "nav a", name);

/** Repeats a check until it passes, since the page answers in its own time. */
export async function eventually(check) {
  for (let tries = 0; ; tries++) {
    try {
      return await check();
    } catch (error) {
      if (tries === 400) throw error;
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
  }
}

/** The state in the page's address, once the page is at rest. */
export async function address(page) {
  await page.waitForTimeout(150);
  await page.locator("body:not(.working)").waitFor();
  await page.waitForTimeout(150);
  return Object.fromEntries(new URLSearchParams(await page.evaluate(() => location.hash.slice(1))));
}

export const viewOf = async (page) => (await address(page)).view?.split(":").map(Number);

/** Opens a link that someone has shared. */
export async function follow(page, state) {
  const url = `${page.url().split("#")[0]}#${new URLSearchParams(state)}`;
  await page.goto("about:blank");
  await page.goto(url);
}

/** The pixels of a canvas that are close to a colour: their count, the first and the last, and their extent. */
export async function pixels(page, colour, selector = ".tracks canvas") {
  await page.locator(`.tracks canvas[data-drawn="${(await address(page)).view ?? ""}"]`).waitFor();
  return page.locator(selector).evaluate((canvas, colour) => {
    const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const found = { count: 0, first: null, last: null, left: Infinity, right: 0, byRow: Array(canvas.height).fill(0) };
    for (let at = 0; at < data.length; at += 4) {
      if (data[at + 3] < 128 || colour.some((value, channel) => Math.abs(data[at + channel] - value) > 6)) continue;
      const [x, y] = [(at / 4) % width, Math.floor(at / 4 / width)];
      [found.left, found.right] = [Math.min(found.left, x), Math.max(found.right, x)];
      [found.first, found.last] = [found.first ?? { x, y }, { x, y }];
      found.count += 1;
      found.byRow[y] += 1;
    }
    return found;
  }, colour);
}

/** Holds each of the server's answers back, until the function that this returns is called. */
export async function holdAnswers(page) {
  await page.evaluate(() => {
    const [fetchNow, released] = [fetch, new Promise((resolve) => (window.releaseAnswers = resolve))];
    window.fetch = (...request) => released.then(() => fetchNow(...request));
  });
  return () => page.evaluate(() => window.releaseAnswers());
}

/** Requires that the details and the list both show the call that begins at this time. */
export async function seesCall(page, nanos, name = "") {
  const seconds = (Math.floor(nanos / 1e3) / 1e6).toFixed(6);
  await sees(page, ".details", `at ${seconds} s`);
  await sees(page, ".rows .row[aria-selected=true]", seconds);
  assert((await page.locator(".details h2").innerText()).includes(name));
}
