// usage: node drive.js SCENARIO URL. Clicks through the viewer in Chromium, and fails on any error in the page.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { scenarios } from "./scenarios.js";

const [scenario, url] = process.argv.slice(2);
const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
const problems = [];
page.setDefaultTimeout(30_000);
page.on("pageerror", (error) => problems.push(error.stack));
page.on(
  "console",
  (message) => message.type() === "error" && !/status of 400/.test(message.text()) && problems.push(message.text()),
);
page.on(
  "request",
  (request) => request.url().startsWith(url) || request.url().startsWith("data:") || problems.push(request.url()),
);
try {
  await page.goto(url);
  await scenarios[scenario](page);
} catch (error) {
  console.error(problems, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
assert.deepEqual(problems, []);
