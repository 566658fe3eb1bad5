// The light or the dark theme: the system's, unless the user has chosen one.

import { button } from "cltrace/dom.js";

const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** Storage is blocked in a sandboxed frame. The choice then lasts as long as the page. @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // Nothing is lost but the choice.
  }
}

/** Canvases do not follow the style sheet, so they listen for this event. */
const repaint = () =>
  document.querySelectorAll("canvas").forEach((canvas) => canvas.dispatchEvent(new Event("themechange")));

export const themeButton = button("Light / dark", () => {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : systemIsDark.matches;
  const theme = (root.dataset.theme = isDark ? "light" : "dark");
  withStorage((storage) => storage.setItem("theme", theme));
  repaint();
});

withStorage((storage) => (root.dataset.theme = storage.getItem("theme") ?? ""));
systemIsDark.addEventListener("change", repaint);
