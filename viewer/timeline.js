// The timeline, above the list of calls and the details. The keys are the same as in Perfetto.

/** @import { Overview, Slice, Source } from "./types.js" */
/** @import { Scene } from "./paint.js" */
import { callsPanel } from "cltrace/calls.js";
import { detailsPanel } from "cltrace/details.js";
import { el, fill, oneAtATime, swatch } from "cltrace/dom.js";
import { bytes, counted, time } from "cltrace/format.js";
import { minimap } from "cltrace/minimap.js";
import { AXIS, GUTTER, captionOf, layOut, paint } from "cltrace/paint.js";
import { state, parseRange, update, watch } from "cltrace/state.js";

const MIN_SPAN = 200;
const LEGEND = {
  launch: "kernel",
  transfer: "transfer",
  wait: "wait",
  build: "build",
  other: "other call",
  queued: "queued",
};

/** @param {Overview} overview @param {Source} source */
export function timelinePage(overview, source) {
  const { end, lanes, tags, highest } = overview.timeline;
  const fullLength = end * 1.01 + MIN_SPAN;
  /** @type {Scene} */
  const scene = {
    rows: [],
    scroll: 0,
    view: [0, fullLength],
    range: null,
    pictures: new Map(),
    selection: null,
  };
  const canvas = el("canvas", {
    tabindex: "0",
    role: "application",
    "aria-label": "Timeline. W and S zoom, A and D move, F finds the selection.",
  });
  const [spacer, tooltip] = [el("div"), el("div", { class: "tooltip", hidden: "" })];
  const tracks = el("div", "tracks", canvas, spacer);
  const toggled = () => state.toggled.split(",").filter(Boolean).map(Number);
  const arrange = () =>
    (scene.rows = layOut(overview, (process) => toggled().includes(process) === overview.processes.length > 1));
  const bottom = () => Math.max(0, ...scene.rows.slice(-1).map((row) => row.top + row.height + 8));
  arrange();
  const strip = minimap(
    overview.timeline,
    (from, to) => (from < to ? show(from, to) : centre(from, span())),
    () => scene.view,
  );
  const [calls, details] = [callsPanel(source, lanes), detailsPanel(overview, source)];
  let pointerX = NaN;

  const span = () => scene.view[1] - scene.view[0];
  const timeAt = (/** @type {number} */ x) =>
    scene.view[0] + (Math.max(x - GUTTER, 0) / (canvas.clientWidth - GUTTER)) * span();
  const centre = (/** @type {number} */ middle, /** @type {number} */ length) =>
    show(middle - length / 2, middle + length / 2);

  /** @param {number} from @param {number} to */
  function show(from, to) {
    const length = Math.min(Math.max(to - from, MIN_SPAN), fullLength);
    const start = Math.round(Math.min(Math.max(from, 0), fullLength - length));
    update({ view: length === fullLength ? "" : `${start}:${start + Math.round(length)}` });
  }

  /** @param {number} factor @param {number} x */
  function zoom(factor, x) {
    const fixed = x >= GUTTER ? timeAt(x) : scene.view[0] + span() / 2;
    show(fixed - (fixed - scene.view[0]) * factor, fixed + (scene.view[1] - fixed) * factor);
  }

  const pan = (/** @type {number} */ pixels) =>
    centre(scene.view[0] + span() * (0.5 + pixels / (canvas.clientWidth - GUTTER)), span());

  function focus() {
    if (scene.range) return show(...scene.range);
    if (!scene.selection) return show(0, fullLength);
    const { call, command } = scene.selection;
    const last = Math.max(
      call.span_id.time + (call.duration_ns ?? end - call.span_id.time),
      command ? command[0].time + command[1] : 0,
    );
    centre((call.span_id.time + last) / 2, Math.max((last - call.span_id.time) * 5, Math.min(fullLength / 100, 1e6)));
  }

  function draw() {
    if (!canvas.isConnected) return;
    [scene.view, scene.range, scene.scroll] = [
      parseRange(state.view) ?? [0, fullLength],
      parseRange(state.range),
      tracks.scrollTop,
    ];
    [canvas.style.height, spacer.style.height] = [
      `${tracks.clientHeight}px`,
      `${Math.max(0, bottom() - tracks.clientHeight)}px`,
    ];
    paint(canvas, overview, scene);
    strip.draw();
  }

  // The old pictures are drawn at once, and replaced when those for the new view arrive.
  const fetchPictures = oneAtATime(async () => {
    const near = scene.rows.filter(
      (row) => Math.abs(row.top - scene.scroll - tracks.clientHeight / 2) < tracks.clientHeight,
    );
    const [wanted, view] = [near.flatMap((row) => row.lane ?? []), state.view];
    const pictures = await source.pictures(wanted, ...scene.view, canvas.clientWidth - GUTTER);
    scene.pictures = new Map(wanted.map((lane, index) => [lane, pictures[index]]));
    draw();
    canvas.dataset.drawn = view;
  });

  function refresh() {
    draw();
    if (canvas.isConnected) fetchPictures();
  }

  const select = oneAtATime(async () => {
    const [at, [first, second]] = [state.at, state.at.split(":").map(Number)];
    scene.selection = at ? await source.selection(second === undefined ? null : first, second ?? first) : null;
    details.show(scene.selection);
    if (scene.selection) {
      const { lane, time: start } = second === undefined ? scene.selection.call.span_id : { lane: first, time: second };
      const top = scene.rows.find((row) => row.lane === lane)?.top ?? 0;
      if (top < tracks.scrollTop + AXIS || top > tracks.scrollTop + tracks.clientHeight - AXIS)
        tracks.scrollTop = top - 3 * AXIS;
      // A link with only a time zooms to that call.
      if (second === undefined && !state.view) focus();
      else if (
        start > scene.view[1] ||
        start + (scene.selection.command?.[1] ?? scene.selection.call.duration_ns ?? end) < scene.view[0]
      )
        centre(start, span());
    }
    calls.reveal(scene.selection?.call.span_id ?? null);
    draw();
  });

  /** The slice under the pointer, or a narrow one within a few pixels of it. @param {MouseEvent} event */
  function hit({ offsetX, offsetY }) {
    const [y, pointerTime, tolerance] = [offsetY + scene.scroll, timeAt(offsetX), (4 * span()) / canvas.clientWidth];
    const lane =
      offsetX >= GUTTER && offsetY > AXIS
        ? scene.rows.find((row) => y >= row.top - 1 && y <= row.top + row.height + 1)?.lane
        : null;
    if (lane === null || lane === undefined) return null;
    const { slices = [], marks = [] } = scene.pictures.get(lane) ?? {};
    const distance = (/** @type {Slice} */ [start, length]) =>
      Math.max(start - pointerTime, pointerTime - start - length, 0);
    const mark = marks.find((mark) => Math.abs(mark - pointerTime) <= tolerance);
    const slice =
      highest[lane] > 0
        ? slices.findLast(([start]) => start <= pointerTime)
        : slices
            .filter((slice) => distance(slice) <= tolerance)
            .sort((one, other) => distance(one) - distance(other))[0];
    return slice ? { lane, slice, start: mark ?? slice[0] } : null;
  }

  /** @param {MouseEvent} event */
  function hover(event) {
    const found = hit(event);
    [pointerX, tooltip.hidden] = [event.offsetX, !found];
    if (!found) return;
    const [[, length, tag, count], { kind }] = [found.slice, lanes[found.lane]];
    const counter = kind === "memory" ? bytes(length) : `${counted(length, "command")} in the queue`;
    fill(
      tooltip,
      highest[found.lane] > 0
        ? counter
        : `${captionOf(tags[tag])}${count > 1 ? ` and ${count - 1} more` : ""} · ${time(length)}`,
    );
    [tooltip.style.left, tooltip.style.top] = [
      `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 4)}px`,
      `${event.clientY + 16}px`,
    ];
  }

  /** @type {{x: number, time: number, hasMoved: boolean}|null} */
  let drag = null;
  canvas.addEventListener("pointerdown", (event) => {
    drag = { x: event.offsetX, time: timeAt(event.offsetX), hasMoved: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!drag || !(drag.hasMoved ||= Math.abs(event.offsetX - drag.x) > 3)) return hover(event);
    if (event.shiftKey || event.buttons === 4)
      return pan(((drag.time - timeAt(event.offsetX)) / span()) * (canvas.clientWidth - GUTTER));
    update({
      at: "",
      object: "",
      range: [drag.time, timeAt(event.offsetX)]
        .map(Math.round)
        .sort((one, other) => one - other)
        .join(":"),
    });
  });
  canvas.addEventListener("pointerup", (event) => {
    const [found, isClick] = [hit(event), drag?.hasMoved === false];
    const kind = found && lanes[found.lane].kind;
    drag = null;
    const row = scene.rows.findLast((row) => row.top <= event.offsetY + scene.scroll);
    if (isClick && row?.lane === null) {
      const others = toggled().filter((process) => process !== row.process);
      return update({ toggled: (others.length < toggled().length ? others : [...others, row.process]).join() });
    }
    const range =
      found && (kind === "ranges" || kind === "waiting") ? `${found.start}:${found.start + found.slice[1]}` : "";
    if (isClick)
      update({
        object: "",
        range,
        at: found && (kind === "calls" || kind === "running") ? `${found.lane}:${found.start}` : "",
      });
  });
  canvas.addEventListener("pointerleave", () => ([pointerX, tooltip.hidden] = [NaN, true]));
  canvas.addEventListener(
    "wheel",
    (event) => {
      const sideways = event.shiftKey
        ? event.deltaX + event.deltaY
        : Math.abs(event.deltaX) > Math.abs(event.deltaY)
          ? event.deltaX
          : 0;
      if (event.ctrlKey || event.metaKey)
        zoom(2 ** (Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 30, 0.6)), event.offsetX);
      else if (sideways) pan(sideways);
      else return;
      event.preventDefault();
    },
    { passive: false },
  );
  /** @type {Record<string, (() => void)|undefined>} */
  const keys = {
    KeyW: () => zoom(1 / 1.4, pointerX),
    KeyS: () => zoom(1.4, pointerX),
    KeyA: () => pan(-canvas.clientWidth / 10),
    KeyD: () => pan(canvas.clientWidth / 10),
    KeyF: focus,
    Escape: () => update({ at: "", range: "", object: "" }),
  };
  addEventListener("keydown", (event) => {
    if (
      canvas.isConnected &&
      !(event.target instanceof HTMLInputElement) &&
      !event.ctrlKey &&
      !event.metaKey &&
      !event.altKey
    )
      keys[event.code]?.();
  });
  tracks.addEventListener("scroll", refresh);
  new ResizeObserver(refresh).observe(tracks);
  tracks.style.height = `min(55vh, ${Math.max(bottom(), 120)}px)`;

  /** @param {Set<string>} changed */
  function react(changed) {
    if (!canvas.isConnected) return;
    if (changed.has("toggled") || changed.has("tab")) arrange();
    if (["view", "tab", "toggled"].some((key) => changed.has(key))) refresh();
    else draw();
    if (changed.has("at") || changed.has("tab")) select();
    else if (changed.has("range") || changed.has("object")) details.show(scene.selection);
    calls.react(changed, scene.view);
  }
  watch(react);

  const legend = el(
    "div",
    "legend",
    Object.entries(LEGEND).map(([colour, label]) => el("span", "", swatch(colour), label)),
    el("span", "", el("span", "bad", "▼ "), "failed or in flight"),
    el("span", "", "W S or Ctrl+wheel: zoom · A D or Shift+drag: move · drag: select a range · F: go to the selection"),
  );
  return el(
    "div",
    "timeline",
    strip.canvas,
    legend,
    tracks,
    el("div", "lower", calls.element, details.element),
    tooltip,
  );
}
