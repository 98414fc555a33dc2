// Who delegated to whom, a row for each depth.

import { h, svg } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { empty, name } from "../lib/parts.js";

const [HEIGHT, DOWN, GAP, SWING] = [44, 76, 10, 44];
const MOST_IN_A_ROW = 3;

/** A crowded row keeps those that matter, then the costliest. The rest share one box. */
function boxesOf(row, matters) {
  const own = (node) => ({ members: [node] });
  if (row.length <= MOST_IN_A_ROW) return row.map(own);
  const ranked = row.toSorted((a, b) => matters(b.node) - matters(a.node) || b.usd - a.usd);
  return [...ranked.slice(0, MOST_IN_A_ROW - 1).map(own), { members: ranked.slice(MOST_IN_A_ROW - 1) }];
}

function placed(nodes, matters) {
  const depths = [...new Set(nodes.map((node) => node.depth))].sort((a, b) => a - b);
  const rows = depths.map((depth) =>
    boxesOf(
      nodes.filter((node) => node.depth === depth),
      matters,
    ),
  );
  const widest = Math.max(...rows.map((row) => row.length));
  const width = widest < MOST_IN_A_ROW ? 156 : 124;
  const boxes = rows.flatMap((row, down) =>
    row.map((box, across) => ({
      ...box,
      width,
      x: (across + (widest - row.length) / 2) * (width + GAP),
      y: down * DOWN,
    })),
  );
  return { boxes, width: widest * (width + GAP) - GAP, height: rows.length * DOWN - (DOWN - HEIGHT) };
}

function route(from, to, width) {
  const [start, end] = [from.x + from.width / 2, to.x + to.width / 2];
  if (to.y > from.y) {
    const middle = (from.y + HEIGHT + to.y) / 2;
    return `M${start} ${from.y + HEIGHT} C${start} ${middle} ${end} ${middle - 8} ${end} ${to.y - 2}`;
  }
  if (to.y === from.y) {
    const [under, lean] = [from.y + HEIGHT, end > start ? 20 : -20];
    return `M${start + lean} ${under} C${start + lean} ${under + 22} ${end - lean} ${under + 26} ${end - lean} ${under + 2}`;
  }
  const [side, out] = start < width / 2 ? [0, -1] : [from.width, 1];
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
  const { boxes, width, height } = placed(nodes, (node) => circling.has(node) || looping.has(node));
  const boxByName = new Map(boxes.flatMap((box) => box.members.map(({ node }) => [node, box])));

  const routes = new Map();
  for (const edge of edges) {
    const [from, to] = [boxByName.get(edge.parent), boxByName.get(edge.node)];
    const path = from !== to && route(from, to, width);
    if (path && routes.get(path) !== "cycle") routes.set(path, edge.in_cycle ? "cycle" : "plain");
  }
  const arrows = [...routes].map(([d, kind]) =>
    svg("path", { class: ["edge", kind], d, "marker-end": `url(#${kind})` }),
  );

  function boxOf({ members, x, y, width }) {
    const sum = (field) => members.reduce((total, member) => total + member[field], 0);
    const isIn = (names) => members.some(({ node }) => names.has(node));
    const style = { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${HEIGHT}px` };
    return h(
      "div",
      { class: ["agent", isIn(circling) ? "bad" : isIn(looping) && "warn", members.length > 1 && "several"], style },
      name(members.length > 1 ? `${format.count(members.length)} more` : members[0].node),
      h("small", {}, `${format.plural(sum("calls"), "call")} · ${format.compact(sum("tokens"))}`),
    );
  }
  const notes = [
    circling.size > 0 && h("span", { class: "key bad" }, `${circling.size} agents delegate in a circle`),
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
