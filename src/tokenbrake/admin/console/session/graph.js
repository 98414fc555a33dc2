// Who delegated to whom, a row for each depth.

import { h, svg } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { empty, name } from "../lib/parts.js";

const [WIDTH, HEIGHT, ACROSS, DOWN, SWING] = [124, 44, 134, 76, 44];
const MOST_NODES = 24;

/** Those in a cycle come first, then the nearest to the root, then the costliest. */
function placed(nodes, circling) {
  const rank = (a, b) => circling.has(b.node) - circling.has(a.node) || a.depth - b.depth || b.usd - a.usd;
  const kept = new Set(nodes.toSorted(rank).slice(0, MOST_NODES));
  const depths = [...new Set([...kept].map((node) => node.depth))].sort((a, b) => a - b);
  const rows = depths.map((depth) => nodes.filter((node) => kept.has(node) && node.depth === depth));
  const widest = Math.max(...rows.map((row) => row.length));
  const boxes = rows.flatMap((row, down) =>
    row.map((node, across) => ({ ...node, x: (across + (widest - row.length) / 2) * ACROSS, y: down * DOWN })),
  );
  return { boxes, width: widest * ACROSS - (ACROSS - WIDTH), height: rows.length * DOWN - (DOWN - HEIGHT) };
}

function route(from, to, width) {
  const [start, end] = [from.x + WIDTH / 2, to.x + WIDTH / 2];
  if (to.y > from.y) {
    const middle = (from.y + HEIGHT + to.y) / 2;
    return `M${start} ${from.y + HEIGHT} C${start} ${middle} ${end} ${middle - 8} ${end} ${to.y - 2}`;
  }
  if (to.y === from.y) {
    const [under, lean] = [from.y + HEIGHT, end > start ? 20 : -20];
    return `M${start + lean} ${under} C${start + lean} ${under + 22} ${end - lean} ${under + 26} ${end - lean} ${under + 2}`;
  }
  const [side, out] = start < width / 2 ? [0, -1] : [WIDTH, 1];
  const swing = (out > 0 ? Math.max(from.x, to.x) : Math.min(from.x, to.x)) + side + out * SWING;
  const [low, high] = [from.y + HEIGHT / 2, to.y + HEIGHT / 2];
  return `M${from.x + side} ${low} C${swing} ${low} ${swing} ${high} ${to.x + side + 2 * out} ${high}`;
}

const arrowhead = (id) =>
  svg(
    "marker",
    {
      id,
      class: id,
      viewBox: "0 0 8 8",
      refX: 7,
      refY: 4,
      markerWidth: 8,
      markerHeight: 8,
      markerUnits: "userSpaceOnUse",
      orient: "auto",
    },
    svg("path", { d: "M0 .5 8 4 0 7.5z" }),
  );

export function agentGraph({ graph: { nodes, edges }, loops }) {
  if (!nodes.length) return empty("No agents yet", "They are drawn as their calls end.");
  const circling = new Set(edges.filter((edge) => edge.in_cycle).map((edge) => edge.node));
  const looping = new Set(loops.map((loop) => loop.node));
  const { boxes, width, height } = placed(nodes, circling);
  const byName = new Map(boxes.map((box) => [box.node, box]));

  const arrows = edges
    .filter((edge) => edge.parent !== edge.node && byName.has(edge.parent) && byName.has(edge.node))
    .map((edge) => {
      const d = route(byName.get(edge.parent), byName.get(edge.node), width);
      const kind = edge.in_cycle ? "cycle" : "plain";
      return svg("path", { class: ["edge", kind], d, "marker-end": `url(#${kind})` });
    });
  const boxOf = ({ node, calls, tokens, x, y }) =>
    h(
      "div",
      {
        class: ["agent", circling.has(node) ? "bad" : looping.has(node) && "warn"],
        style: { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` },
      },
      name(node),
      h("small", {}, `${format.plural(calls, "call")} · ${format.compact(tokens)}`),
    );
  const notes = [
    circling.size > 0 && h("span", { class: "key bad" }, `${circling.size} agents delegate in a circle`),
    nodes.length > boxes.length && `${format.count(nodes.length - boxes.length)} more are not drawn.`,
    !edges.length && "No delegation. Send x-parent-agent-id to see who calls whom.",
  ];
  const drawing = svg("svg", { width, height, "aria-hidden": "true" }, arrowhead("plain"), arrowhead("cycle"), arrows);
  return h(
    "div",
    { class: "graph" },
    h(
      "div",
      { class: "canvas" },
      h("div", { style: { width: `${width}px`, height: `${height}px` } }, drawing, boxes.map(boxOf)),
    ),
    h("footer", {}, notes),
  );
}
