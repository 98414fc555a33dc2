// The calls of a session, with time across and depth of delegation down.

import { h, show } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { empty, name, tokensOf } from "../lib/parts.js";
import { layOut } from "./layout.js";

const [ROW, MARGIN, GAP] = [50, 12, 4];
const [BAND_LABEL, FLAG] = [26, 24];
const TICK_EVERY = 140;
const PAUSE_SECONDS = 60;
// Only what is in view is in the document, with this much on either side.
const OVERSCAN = 1200;

const px = (pixels) => `${Math.round(pixels)}px`;

function laneLabel({ depth, nodes, rows }) {
  const style = { height: px(rows * ROW), paddingLeft: px(16 + Math.min(depth, 5) * 10) };
  const title = nodes.size > 1 ? `${nodes.size} agents` : name([...nodes][0]);
  return h("div", { class: ["lane", depth > 0 && "delegate"], style }, title);
}

function loopBand(loop, byStep) {
  const bars = loop.steps.map((step) => byStep.get(step));
  const [left, right] = [Math.min(...bars.map((bar) => bar.left)), Math.max(...bars.map((bar) => bar.right))];
  const style = { left: px(MARGIN + left - GAP / 2), width: px(right - left) };
  return h("div", { class: "band", style }, h("span", {}, `Loop from step ${loop.onset}`));
}

function ticks(bars) {
  const found = [];
  let [last, busyUntil] = [-Infinity, Infinity];
  bars.forEach((bar, at) => {
    const pause = at ? bar.call.at - busyUntil : 0;
    busyUntil = at ? Math.max(busyUntil, bar.ends) : bar.ends;
    const text = format.clock(bar.call.at);
    if (bar.left - last < TICK_EVERY || text === found.at(-1)?.text) return;
    found.push({ left: (last = bar.left), text, pause: pause >= PAUSE_SECONDS && pause });
  });
  return found;
}

export function timelineView(live, onSelect) {
  const [labels, track] = [h("div", { class: "lanes" }), h("div", { class: "track" })];
  const scroller = h("div", { class: "scroller", onkeydown }, track);
  const none = h("div", {}, empty("No call has ended yet", "Calls are drawn here as they end."));
  const frame = h("div", { class: "timeline", hidden: true }, labels, scroller);
  const key = (tone, text) => h("span", { class: ["key", tone] }, text);
  const legend = [key("", "Call"), key("warn", "In a loop"), key("bad", "Refused or cut")];
  let [story, layout, selected, shownLoop] = [];

  function barOf({ call, left, right, row }) {
    const isRefused = call.action === "refuse";
    const style = { left: px(MARGIN + left), width: px(right - left - GAP), top: px(layout.head + row * ROW + 5) };
    const tokens = call.ending === "refused" ? "–" : format.compact(tokensOf(call));
    const properties = {
      class: ["call", isRefused ? "bad" : call.isLooping && "warn", call.ending === "refused" && "hollow"],
      style,
      title: [`Step ${call.step}`, `${format.count(tokensOf(call))} tokens`, ...call.tools].join(" · "),
      tabindex: call.step === selected ? 0 : -1,
      "aria-pressed": String(call.step === selected),
      "data-step": call.step,
      onclick: () => onSelect(call.step),
    };
    const doing = call.tools[0] ?? (call.ending === "complete" ? "reply" : call.ending.replace("_", " "));
    return h("button", properties, h("span", {}, h("b", {}, tokens), h("i", {}, call.step)), h("small", {}, doing));
  }

  function flagOf({ call: { mark }, left, row }) {
    const style = { left: px(MARGIN + left), top: px(layout.head - FLAG), height: px(FLAG + row * ROW + 5) };
    return h(
      "div",
      { class: ["flag", mark.tone], style, title: format.reason(mark.reason) },
      h("span", {}, mark.label),
    );
  }

  function tickOf({ left, text, pause }) {
    return h(
      "span",
      { class: "tick", style: { left: px(MARGIN + left) } },
      text,
      pause && ` (+${format.duration(pause)})`,
    );
  }

  function paint() {
    if (!layout) return;
    const [from, to] = [scroller.scrollLeft - OVERSCAN, scroller.scrollLeft + scroller.clientWidth + OVERSCAN];
    const inView = (each) => (each.right ?? each.left) >= from && each.left <= to;
    const [bars, hadFocus] = [layout.bars.filter(inView), track.contains(document.activeElement)];
    show(
      track,
      h(
        "div",
        {},
        layout.lanes.map(({ row }) => h("hr", { style: { top: px(layout.head + row * ROW) } })),
      ),
      h(
        "div",
        {},
        story.loops.map((loop) => loopBand(loop, layout.byStep)),
      ),
      h("div", { class: "axis" }, layout.ticks.filter(inView).map(tickOf)),
      h("div", {}, bars.filter((bar) => bar.call.mark).map(flagOf)),
      h("div", {}, bars.map(barOf)),
    );
    if (hadFocus) track.querySelector('[aria-pressed="true"]')?.focus({ preventScroll: true });
  }

  function arrange() {
    if (!story?.calls.length) return;
    const wasAtEnd = scroller.scrollLeft + scroller.clientWidth >= scroller.scrollWidth - 8;
    const isFirst = !layout;
    layout = layOut(story.calls, scroller.clientWidth - 2 * MARGIN);
    layout.byStep = new Map(layout.bars.map((bar) => [bar.call.step, bar]));
    layout.head = (story.loop ? BAND_LABEL : 0) + (story.calls.some((call) => call.mark) ? FLAG : 0);
    labels.style.paddingTop = px(layout.head);
    layout.ticks = ticks(layout.bars);
    Object.assign(track.style, {
      width: px(layout.width + 2 * MARGIN - 1),
      height: px(layout.head + layout.rows * ROW + 28),
    });
    show(labels, layout.lanes.map(laneLabel));
    if (isFirst || wasAtEnd) scroller.scrollLeft = layout.width;
    if (story.loop && story.loop.onset !== shownLoop) scrollTo((shownLoop = story.loop.onset));
    paint();
  }

  function scrollTo(step) {
    const { left, right } = layout.byStep.get(step);
    const isInView = left >= scroller.scrollLeft && right + MARGIN <= scroller.scrollLeft + scroller.clientWidth;
    if (!isInView) scroller.scrollLeft = left - scroller.clientWidth / 4;
  }

  function onkeydown(event) {
    const step = selected + { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!story.byStep.has(step)) return;
    event.preventDefault();
    onSelect(step);
  }

  const sizes = new ResizeObserver(arrange);
  sizes.observe(labels.parentElement);
  live.atEnd(() => sizes.disconnect());
  scroller.addEventListener("scroll", paint, { passive: true });

  return {
    element: h("div", {}, frame, none),
    legend,
    draw(fresh) {
      story = fresh;
      [frame.hidden, none.hidden] = [!story.calls.length, story.calls.length > 0];
      arrange();
    },
    select(step) {
      selected = step;
      paint();
    },
    reveal: scrollTo,
  };
}
