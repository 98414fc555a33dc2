// uPlot, in the console's colours and as wide as its box.

import { h, show } from "./dom.js";

const FONT = `11px ${getComputedStyle(document.documentElement).fontFamily}`;

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** `tip(index)` gives what to show for the point under the pointer. */
export function chart(live, { height, x, y, series, tip, hooks = {}, onPick, scales }) {
  const [element, tooltip] = [h("div", { class: "chart" }), h("div", { class: "tooltip", hidden: true })];
  const axis = { font: FONT, stroke: () => colour("muted"), ticks: { show: false }, gap: 6 };
  const grid = { stroke: () => colour("line-soft"), width: 1 };

  function setCursor({ cursor, over }) {
    tooltip.hidden = cursor.idx == null;
    if (tooltip.hidden) return;
    show(tooltip, tip(cursor.idx));
    const isRight = cursor.left > over.clientWidth / 2;
    tooltip.style.left = `${cursor.left + (isRight ? -12 - tooltip.offsetWidth : 12)}px`;
  }

  const options = {
    width: 0,
    height,
    padding: [12, 30, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { size: 8 } },
    scales: { y: { range: (_, __, most) => uPlot.rangeNum(0, most || 1, 0.1, true) }, ...scales },
    axes: [
      { ...axis, size: 28, space: 80, grid: { show: false }, ...x },
      { ...axis, size: 58, space: 32, grid, ...y },
    ],
    series: [{}, ...series.map((each) => ({ points: { show: false }, ...each }))],
    hooks: { setCursor: [setCursor], ...hooks },
  };
  const plot = new uPlot(options, [[], ...series.map(() => [])], element);
  plot.over.append(tooltip);
  plot.over.onclick = () => plot.cursor.idx != null && onPick?.(plot.cursor.idx);

  const sizes = new ResizeObserver(([box]) => plot.setSize({ width: box.contentRect.width, height }));
  const [scheme, redraw] = [matchMedia("(prefers-color-scheme: dark)"), () => plot.redraw(true, true)];
  sizes.observe(element);
  scheme.addEventListener("change", redraw);
  live.atEnd(() => {
    sizes.disconnect();
    scheme.removeEventListener("change", redraw);
    plot.destroy();
  });
  return { element, plot };
}
