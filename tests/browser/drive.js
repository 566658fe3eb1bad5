// Runs scenarios in Chromium and Firefox, and starts each browser only once.
// Each line of stdin is a JSON object: `browser`, `scenario`, `url` and `facts`. Each gets a line on stdout, which is
// `null` or the failure as a JSON string. Any error in the page is a failure.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createInterface } from "node:readline";
import { chromium, firefox } from "playwright-core";
import * as features from "./scenarios/features.js";
import * as pages from "./scenarios/pages.js";
import * as place from "./scenarios/place.js";
import * as timeline from "./scenarios/timeline.js";
import * as truth from "./scenarios/truth.js";

const scenarios = { ...features, ...pages, ...place, ...timeline, ...truth };
const pathOf = (program) => execFileSync("sh", ["-c", `command -v ${program}`], { encoding: "utf8" }).trim();
const LAUNCHERS = {
  chromium: () => chromium.launch({ executablePath: pathOf("chromium") }),
  // This channel drives an ordinary Firefox, through WebDriver BiDi.
  firefox: () => firefox.launch({ channel: "moz-firefox", executablePath: pathOf("firefox-esr") }),
};
/** Browsers log these even where the page handles them: a filter that the server refuses, and a file that is cut. */
const EXPECTED = /status of 400|without reaching the stream end/;
const opened = new Map();
let [currentUrl, problems] = ["", []];

async function open(name) {
  const browser = await LAUNCHERS[name]();
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => EXPECTED.test(error.message) || problems.push(error.message));
  page.on("console", (message) => {
    if (message.type() === "error" && !EXPECTED.test(message.text())) problems.push(message.text());
  });
  page.on("request", (request) => {
    if (!["data:", "about:", currentUrl].some((start) => request.url().startsWith(start))) problems.push(request.url());
  });
  return { browser, page };
}

async function run({ browser, scenario, url, facts }) {
  if (!opened.has(browser)) opened.set(browser, await open(browser));
  const { page } = opened.get(browser);
  [currentUrl, problems] = [url, []];
  try {
    await page.setViewportSize({ width: 1400, height: 900 });
    await page.goto(url);
    await scenarios[scenario](page, facts);
    assert.deepEqual([...problems, ...(await page.locator(".banner.bad:visible").allInnerTexts())], []);
    return null;
  } catch (error) {
    const text = await page.locator("body").innerText();
    return [error.stack, ...problems, page.url(), text.slice(0, 4000)].join("\n");
  } finally {
    await page.goto("about:blank");
  }
}

for await (const line of createInterface({ input: process.stdin }))
  console.log(JSON.stringify(await run(JSON.parse(line)).catch((error) => error.stack)));
for (const { browser } of opened.values()) await browser.close();
