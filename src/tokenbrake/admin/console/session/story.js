// A session's timeline, with what each view of it needs to know about a call.

import { tokensOf } from "../lib/parts.js";

// A label, its tone, and the label in shadow mode.
const ACTIONS = {
  clamp: ["Capped", "note", "Would cap"],
  nudge: ["Warned", "warn", "Would warn"],
  degrade: ["Degraded", "note", "Would slow"],
  "wrap-up": ["Last turn", "bad", "Would end"],
  refuse: ["Refused", "bad", "Would stop"],
};
const MISHAPS = { provider_error: "Error", abandoned: "Hung up", lapsed: "Lost" };

/** How we stepped in on a call or would have, or how it failed; null if it simply passed. */
function markOf(call) {
  if (call.action !== "allow") {
    const [label, tone] = ACTIONS[call.action];
    return { label: call.ending === "cut" ? "Cut" : label, tone, reason: call.reason };
  }
  if (call.shadow_action !== "allow")
    return { label: ACTIONS[call.shadow_action][2], tone: "shadow", reason: call.shadow_reason };
  return MISHAPS[call.ending] ? { label: MISHAPS[call.ending], tone: "faint", reason: "" } : null;
}

export function storyOf({ calls, loops, graph }, session) {
  const looping = new Set(loops.flatMap((loop) => loop.steps));
  const onsets = new Set(loops.map((loop) => loop.onset));
  const kept = calls.reduce((sum, call) => sum + tokensOf(call), 0);
  // A long session's first calls have left the timeline, but not its total.
  let total = calls[0]?.step > 1 ? Math.max(0, tokensOf(session.usage) - kept) : 0;
  for (const call of calls) {
    total += tokensOf(call);
    Object.assign(call, {
      total,
      mark: markOf(call),
      isLooping: looping.has(call.step),
      isOnset: onsets.has(call.step),
    });
  }
  const loop = loops.reduce((latest, each) => (latest?.steps.at(-1) > each.steps.at(-1) ? latest : each), null);
  const byStep = new Map(calls.map((call) => [call.step, call]));
  return { calls, loops, loop, graph, byStep, focus: loop?.onset ?? calls.at(-1)?.step };
}
