// Tokens used so far, step by step. A history that keeps growing bends it upward.

import { chart, colour } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { tokensOf } from "../lib/parts.js";

const WHOLE_STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000];

export function tokenCurve(live, onSelect) {
  let [calls, selected] = [[], null];

  function draw(plot) {
    const { ctx, bbox } = plot;
    const scale = devicePixelRatio;
    const at = (call) => [plot.valToPos(call.step, "x", true), plot.valToPos(call.total, "y", true)];
    function dot(call, fill, stroke, radius) {
      ctx.beginPath();
      ctx.arc(...at(call), radius * scale, 0, 2 * Math.PI);
      Object.assign(ctx, { fillStyle: fill, strokeStyle: stroke, lineWidth: 1.5 * scale });
      ctx.fill();
      ctx.stroke();
    }
    const tones = Object.fromEntries(
      ["warn", "bad", "note", "shadow", "faint", "surface"].map((name) => [name, colour(name)]),
    );
    ctx.save();
    for (const call of calls.filter((each) => each.isOnset)) {
      ctx.fillStyle = tones.warn;
      ctx.fillRect(Math.round(at(call)[0]), bbox.top, scale, bbox.height);
    }
    for (const call of calls.filter((each) => each.mark)) dot(call, tones[call.mark.tone], tones.surface, 4);
    const chosen = calls.find((call) => call.step === selected);
    if (chosen) dot(chosen, tones.surface, colour("text"), 4);
    ctx.restore();
  }

  const line = (tone) => ({ width: 2, stroke: () => colour(tone), fill: () => `${colour(tone)}1c` });
  const { element, plot } = chart(live, {
    height: 230,
    scales: { x: { time: false, range: ({ data: [steps] }) => [steps[0] ?? 1, Math.max(steps.at(-1) ?? 0, 2)] } },
    x: { incrs: WHOLE_STEPS, values: (_, ticks) => ticks.map((step) => `Step ${format.count(step)}`) },
    y: { values: (_, ticks) => ticks.map(format.compact) },
    series: [line("accent"), line("warn")],
    hooks: { draw: [draw] },
    onPick: (at) => onSelect(calls[at].step),
    tip: (at) => [
      h("strong", {}, `${format.count(calls[at].total)} tokens`),
      h(
        "span",
        {},
        [`Step ${calls[at].step}`, `+${format.count(tokensOf(calls[at]))}`, calls[at].mark?.label]
          .filter(Boolean)
          .join(" · "),
      ),
    ],
  });

  return {
    element,
    draw(story) {
      calls = story.calls;
      // The stretch after a call has that call's colour, so each line also takes the point where it hands over.
      const totals = (isLooping) =>
        calls.map((call, at) =>
          call.isLooping === isLooping || calls[at - 1]?.isLooping === isLooping ? call.total : null,
        );
      plot.setData([calls.map((call) => call.step), totals(false), totals(true)]);
    },
    select(step) {
      selected = step;
      plot.redraw(false);
    },
  };
}
