// Builds elements. Strings only ever become text nodes, so nothing from a trace can be markup.

/** @typedef {Node|string|number|false|null|undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Name
 * @param {Name} name
 * @param {string|Record<string, string|false>} attributes A string is the class.
 * @param {...(Child|Child[])} children
 */
export function el(name, attributes = "", ...children) {
  const element = document.createElement(name);
  for (const [key, value] of Object.entries(
    typeof attributes === "string" ? { class: attributes || false } : attributes,
  )) {
    if (key === "style") element.style.cssText = String(value);
    else if (value !== false) element.setAttribute(key, String(value));
  }
  return fill(element, ...children);
}

/** @template {HTMLElement} T @param {T} element @param {...(Child|Child[])} children */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat())
    if (child || child === 0) element.append(typeof child === "number" ? String(child) : child);
  return element;
}

/** @param {string} label @param {() => void} onClick */
export function button(label, onClick) {
  const element = el("button", { type: "button" }, label);
  element.addEventListener("click", onClick);
  return element;
}

/** @param {string} title @param {...(Child|Child[])} children */
export const card = (title, ...children) => el("section", "card stack", el("h2", "", title), ...children);

/** @param {[Child|Child[], Child|Child[]][]} rows */
export const pairs = (rows) =>
  el(
    "div",
    "pairs",
    rows.flatMap((row) => row.map((cell) => el("span", "", cell))),
  );

/** @param {string} colour A variable of the style sheet. */
export const swatch = (colour) => el("span", { class: "swatch", style: `background: var(--${colour})` });

/** Whether a key is meant for the page, and not for a text field or the browser. @param {KeyboardEvent} event */
export const isShortcut = ({ target, ctrlKey, metaKey, altKey }) =>
  !(target instanceof HTMLInputElement && target.type === "search") && !ctrlKey && !metaKey && !altKey;

/**
 * A heading that starts with `>` is a column of numbers.
 * @param {(string|HTMLTableCellElement)[]} headings
 * @param {(Child|Child[])[][]} rows
 */
export function table(headings, rows) {
  const heads = headings.map((heading) =>
    typeof heading === "string" ? el("th", heading.startsWith(">") ? "number" : "", heading.replace(">", "")) : heading,
  );
  const body = rows.map((cells) =>
    el(
      "tr",
      "",
      cells.map((cell, column) => el("td", heads[column].className, cell)),
    ),
  );
  return el("div", "table", el("table", "", el("thead", "", el("tr", "", heads)), el("tbody", "", body)));
}

/** Shows 100 items, and a button for the next 100. @template T @param {T[]} items @param {(item: T, index: number) => Node} render */
export function paginated(items, render, from = 0) {
  const PART = 100;
  const part = el(
    "div",
    "stack",
    items.slice(from, from + PART).map((item, index) => render(item, from + index)),
  );
  const more = button(`Show more (${items.length - from - PART} left)`, () =>
    more.replaceWith(paginated(items, render, from + PART)),
  );
  if (items.length > from + PART) part.append(more);
  return part;
}

/**
 * Returns a function that runs `job`. Calls that come while it is running cause one more run afterwards.
 * @param {() => Promise<void>} job
 */
export function oneAtATime(job) {
  let [isRunning, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await job();
      }
    } finally {
      isRunning = false;
    }
  };
}

/** Sizes a canvas for the screen's pixels, and clears it. @param {HTMLCanvasElement} canvas */
export function prepareCanvas(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  [canvas.width, canvas.height] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "11px system-ui, sans-serif";
  context.textBaseline = "middle";
  /** @type {Map<string, string>} */
  const colours = new Map();
  /** The present theme's value of a variable of the style sheet. @param {string} name */
  const colour = (name) => {
    if (!colours.has(name)) {
      canvas.style.color = `var(--${name})`;
      colours.set(name, getComputedStyle(canvas).color);
    }
    return /** @type {string} */ (colours.get(name));
  };
  /** The stripes that stand for commands that were not timed. */
  const hatch = () => {
    const tile = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(6, 6).getContext("2d"));
    tile.fillStyle = colour("queued");
    tile.fill(new Path2D("M0 0h3L0 3zM6 0v3L3 6H0z"));
    return /** @type {CanvasPattern} */ (context.createPattern(tile.canvas, "repeat"));
  };
  return { context, width, height, colour, hatch };
}
