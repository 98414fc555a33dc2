// Where each call goes on the timeline. Time runs across, stretched wherever a call would be too short to label.

const NARROWEST = 82;
const LONGEST_LEAP = 220;
const LEAST_PACE = 24;
const MOST_NAMED_LANES = 10;
const MOST_ROWS_PER_LANE = 6;
// Replicas' clocks differ a little, and that is no overlap.
const CLOCK_SLACK = 0.005;

function place(events, pixelsPerSecond) {
  let [x, time] = [0, events[0].time];
  for (const event of events) {
    x += Math.min(LONGEST_LEAP, (event.time - time) * pixelsPerSecond);
    time = event.time;
    if (event.isEnd) event.bar.right = x = Math.max(x, event.bar.left + NARROWEST);
    else event.bar.left = x;
  }
  return x;
}

/** Fills `room` if the calls fit in it. Returns the width used. */
function placeAcross(bars, room) {
  const events = bars
    .flatMap((bar) => [
      { bar, time: bar.call.at },
      { bar, time: bar.ends, isEnd: true },
    ])
    .sort((a, b) => a.time - b.time);
  const paces = bars
    .slice(1)
    .map((bar, at) => bar.call.at - bars[at].call.at)
    .sort((a, b) => a - b);
  const span = events.at(-1).time - events[0].time;
  let [low, high] = [0, room / span];
  if (place(events, 0) > room) return place(events, LEAST_PACE / Math.max(paces[paces.length >> 1], 0.1));
  for (let round = 0; round < 12; round++) {
    const middle = (low + high) / 2;
    if (place(events, middle) > room) high = middle;
    else low = middle;
  }
  return place(events, low);
}

/** A lane for each agent, or for each depth once there are many. Calls that overlap get rows of their own. */
function placeDown(bars) {
  const isNamed = new Set(bars.map((bar) => bar.call.node)).size <= MOST_NAMED_LANES;
  const byKey = new Map();
  for (const bar of bars) {
    const { node, depth } = bar.call;
    const key = isNamed ? node : Math.min(depth, MOST_NAMED_LANES);
    if (!byKey.has(key)) byKey.set(key, { depth, nodes: new Set(), rowEnds: [] });
    const { nodes, rowEnds } = (bar.lane = byKey.get(key));
    const free = rowEnds.findIndex((end) => end <= bar.left);
    const spare = rowEnds.length < MOST_ROWS_PER_LANE ? rowEnds.length : rowEnds.indexOf(Math.min(...rowEnds));
    bar.row = free < 0 ? spare : free;
    rowEnds[bar.row] = bar.right;
    nodes.add(node);
  }
  const lanes = [...byKey.values()].sort((a, b) => a.depth - b.depth);
  let rows = 0;
  for (const lane of lanes) [lane.row, lane.rows, rows] = [rows, lane.rowEnds.length, rows + lane.rowEnds.length];
  for (const bar of bars) bar.row += bar.lane.row;
  return { lanes, rows };
}

export function layOut(calls, room) {
  const bars = calls
    .map((call) => ({ call, ends: call.at + Math.max(1e-4, call.duration_ms / 1000 - CLOCK_SLACK) }))
    .sort((a, b) => a.call.at - b.call.at);
  const width = placeAcross(bars, room);
  return { bars, width, ...placeDown(bars) };
}
