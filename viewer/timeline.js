// The timeline, above the list of calls and the details. The keys are the same as in Perfetto.

/** @import { Scene } from "./paint.js" */
/** @import { Hazard, Overview, Placed, Source } from "./types.js" */
import { hazardsOf } from "cltrace/arrows.js";
import { callsPanel } from "cltrace/calls.js";
import { detailsPanel } from "cltrace/details.js";
import { button, el, isShortcut, oneAtATime, swatch } from "cltrace/dom.js";
import { AXIS, gutterOf, layOut } from "cltrace/layout.js";
import { minimap } from "cltrace/minimap.js";
import { paint } from "cltrace/paint.js";
import { NO_SELECTION, listenToPointer } from "cltrace/pointer.js";
import { navigate, parseRange, state, toSelection, update, watch } from "cltrace/state.js";

const MIN_SPAN = 200;
const MAX_HAZARDS = 100;
const LEGEND = {
  launch: "kernel",
  transfer: "transfer",
  wait: "wait",
  build: "build",
  other: "other call",
  queued: "queued",
};

/** @param {Overview} overview @param {Source} source @returns {Promise<Hazard[]>} */
async function locateHazards({ errors }, source) {
  const findings = errors.filter((finding) => finding.hazard).slice(0, MAX_HAZARDS);
  const times = findings.map(({ other, start_ns: start }) => (other ? [other.start_ns, start] : [start]));
  const located = findings.length > 0 ? await source.locate(times.flat()) : [];
  return findings.map((finding, index) => ({
    finding,
    ends: located.splice(0, times[index].length).filter((end) => end !== null),
  }));
}

/** @param {Overview} overview @param {HTMLElement[]} buttons */
function legend({ timeline, errors }, buttons) {
  return el(
    "div",
    "legend",
    Object.entries(LEGEND).map(([colour, label]) => el("span", "", swatch(colour), label)),
    timeline.lanes.some((lane) => lane.kind === "untimed") && el("span", "", swatch("untimed"), "not timed"),
    el("span", "", el("span", "bad", "▼ "), "failed or in flight"),
    errors.some((finding) => finding.hazard) && el("span", "", el("span", "hazard", "◆ "), "hazard"),
    el(
      "span",
      "keys",
      "W S or Ctrl+wheel: zoom · A D or Shift+drag: move · drag: select a range · F: go to the selection",
    ),
    el("span", "zoom", buttons),
  );
}

/** @param {Overview} overview @param {Source} source */
export function timelinePage(overview, source) {
  const { timeline } = overview;
  const fullLength = timeline.end * 1.01 + MIN_SPAN;
  /** @type {Scene} */
  const scene = {
    rows: [],
    scroll: 0,
    view: [0, fullLength],
    range: null,
    pictures: new Map(),
    selection: null,
    hazards: [],
  };
  const canvas = el("canvas", {
    tabindex: "0",
    role: "application",
    "aria-label": "Timeline. W and S zoom, A and D move, F finds the selection.",
  });
  const spacer = el("div");
  const tracks = el("div", "tracks", canvas, spacer);
  const isOpen = (/** @type {number} */ process) =>
    state.toggled.split(",").includes(String(process)) === overview.processes.length > 1;
  const bottom = () => Math.max(0, ...scene.rows.slice(-1).map((row) => row.top + row.height + 8));
  const strip = minimap(timeline, {
    onRange: (from, to) => (from < to ? show(from, to) : centre(from, span())),
    onFailure: (spanId) => navigate(toSelection(spanId)),
    visible: () => scene.view,
  });
  const [calls, details] = [callsPanel(overview, source), detailsPanel(overview, source)];

  const span = () => scene.view[1] - scene.view[0];
  const gutter = () => gutterOf(canvas.clientWidth);
  const plotWidth = () => canvas.clientWidth - gutter();
  const timeAt = (/** @type {number} */ x) => scene.view[0] + (Math.max(x - gutter(), 0) / plotWidth()) * span();
  const centre = (/** @type {number} */ middle, /** @type {number} */ length) =>
    show(middle - length / 2, middle + length / 2);
  const pan = (/** @type {number} */ pixels) => centre(scene.view[0] + span() * (0.5 + pixels / plotWidth()), span());
  const endOf = (/** @type {Placed} */ { span_id: spanId, duration_ns: duration }) =>
    duration === null ? timeline.end : spanId.time + duration;

  /** @param {number} from @param {number} to */
  function show(from, to) {
    const length = Math.min(Math.max(to - from, MIN_SPAN), fullLength);
    const start = Math.round(Math.min(Math.max(from, 0), fullLength - length));
    update({ view: length === fullLength ? "" : `${start}:${start + Math.round(length)}` });
  }

  /** Keeps the time at `x` in place, or else the middle. @param {number} factor @param {number} x */
  function zoom(factor, x = NaN) {
    const fixed = x >= gutter() ? timeAt(x) : scene.view[0] + span() / 2;
    show(fixed - (fixed - scene.view[0]) * factor, fixed + (scene.view[1] - fixed) * factor);
  }

  /** Shows the selected call with its command, and with the other command of its hazard. */
  function focus() {
    if (scene.range) return show(...scene.range);
    if (!scene.selection) return show(0, fullLength);
    const others = hazardsOf(scene.hazards, scene.selection.call.span_id).flatMap(({ ends }) => ends);
    const parts = [scene.selection, ...others].flatMap(({ call, command }) =>
      command && command.duration_ns !== null ? [call, command] : [call],
    );
    const [first, last] = [Math.min(...parts.map((part) => part.span_id.time)), Math.max(...parts.map(endOf))];
    centre((first + last) / 2, Math.max((last - first) * (others.length > 1 ? 2 : 5), Math.min(fullLength / 100, 1e6)));
  }

  function draw() {
    if (!canvas.isConnected) return;
    canvas.style.height = `${tracks.clientHeight}px`;
    spacer.style.height = `${Math.max(0, bottom() - tracks.clientHeight)}px`;
    [scene.view, scene.range] = [parseRange(state.view) ?? [0, fullLength], parseRange(state.range)];
    if (Math.round(tracks.scrollTop) !== Number(state.scroll) && scene.scroll !== Number(state.scroll))
      tracks.scrollTop = Number(state.scroll);
    scene.scroll = Math.round(tracks.scrollTop);
    paint(canvas, timeline, scene);
    strip.draw();
  }

  // The old pictures are drawn at once, and replaced when those for the new view arrive.
  const fetchPictures = oneAtATime(async () => {
    const near = scene.rows.filter(
      (row) => Math.abs(row.top - scene.scroll - tracks.clientHeight / 2) < tracks.clientHeight,
    );
    const [wanted, view] = [near.flatMap((row) => row.lane ?? []), state.view];
    const pictures = await source.pictures(wanted, ...scene.view, plotWidth());
    scene.pictures = new Map(wanted.map((lane, index) => [lane, pictures[index]]));
    draw();
    canvas.dataset.drawn = view;
  });

  function refresh() {
    draw();
    if (canvas.isConnected) fetchPictures();
  }

  /** Moves no further than it takes to show the span. @param {Placed} placed */
  function bringIntoSight(placed) {
    const top = scene.rows.find((row) => row.lane === placed.span_id.lane)?.top ?? 0;
    if (top < scene.scroll + AXIS || top > scene.scroll + tracks.clientHeight - AXIS)
      update({ scroll: String(Math.max(0, top - 3 * AXIS)) });
    if (placed.span_id.time > scene.view[1] || endOf(placed) < scene.view[0]) centre(placed.span_id.time, span());
  }

  const hazards = locateHazards(overview, source).then((found) => ((scene.hazards = found), draw()));
  const select = oneAtATime(async () => {
    const [at, [time, lane = null]] = [state.at, state.at.split(":").map(Number).reverse()];
    const selection = at && time >= 0 ? await source.selection(lane, time) : null;
    await hazards;
    if (at !== state.at) return;
    scene.selection = selection;
    details.show(selection);
    draw();
    if (at === "first") return;
    // An address with only a time has no view of its own to restore.
    const seek = state.seek || (at && lane === null && !state.view && "zoom");
    calls.select(selection?.call.span_id ?? null, Boolean(seek));
    update({ seek: "", at: selection && lane === null ? toSelection(selection.call.span_id).at : at });
    if (!seek) return;
    if (!selection) return lane === null ? centre(time, fullLength / 100) : undefined;
    if (seek === "zoom") focus();
    bringIntoSight(selection.command?.span_id.lane === lane ? selection.command : selection.call);
  });

  const pointer = listenToPointer(canvas, timeline, scene, { timeAt, pan, zoom });
  /** @type {Record<string, (() => void)|undefined>} */
  const keys = {
    KeyW: () => zoom(1 / 1.4, pointer.x),
    KeyS: () => zoom(1.4, pointer.x),
    KeyA: () => pan(-canvas.clientWidth / 10),
    KeyD: () => pan(canvas.clientWidth / 10),
    KeyF: focus,
    Escape: () => navigate(NO_SELECTION),
  };
  addEventListener("keydown", (event) => canvas.isConnected && isShortcut(event) && keys[event.code]?.());
  canvas.addEventListener("themechange", draw);
  tracks.addEventListener("scroll", () => update({ scroll: String(Math.round(tracks.scrollTop) || "") }));
  new ResizeObserver(refresh).observe(tracks);
  scene.rows = layOut(overview, isOpen);
  tracks.style.height = `min(50vh, ${Math.max(bottom(), 120)}px)`;

  watch((changed) => {
    if (!canvas.isConnected) return;
    const hasChanged = (/** @type {string[]} */ ...keys) => ["tab", ...keys].some((key) => changed.has(key));
    if (hasChanged("toggled")) scene.rows = layOut(overview, isOpen);
    // An element that leaves the document loses its scroll.
    if (hasChanged()) scene.scroll = 0;
    if (hasChanged("view", "toggled", "scroll")) refresh();
    else if (hasChanged("range")) draw();
    if (hasChanged("at") || (changed.has("seek") && state.seek)) select();
    else if (hasChanged("range", "object")) details.show(scene.selection);
    calls.react(changed, scene.view);
  });

  const buttons = [button("−", () => zoom(2)), button("+", () => zoom(1 / 2))];
  [buttons[0].ariaLabel, buttons[1].ariaLabel] = ["Zoom out", "Zoom in"];
  const lower = el("div", "lower", calls.element, details.element);
  return el("div", "timeline", strip.canvas, legend(overview, buttons), tracks, lower, pointer.tooltip);
}
