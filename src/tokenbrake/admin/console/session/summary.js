// The top of a session's page: who it is, what happened, and what can be done.

import { askToGrant, askToResume, askToStop } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { budgetKind, name, stat, statePill, tokensOf } from "../lib/parts.js";

const VERBS = { Warned: "warned", "Last turn": "given a last turn", Refused: "refused", Cut: "cut off" };

export function heading(session, mayWrite, onDone) {
  const fact = (label, value) => value && h("span", {}, h("span", { class: "muted" }, label), name(value));
  const button = (label, tone, onclick) =>
    h(
      "button",
      { class: ["button", tone], disabled: !mayWrite, title: !mayWrite && "Your token is read-only", onclick },
      label,
    );
  const isStopped = session.state === "stopped";
  const isHeldBack =
    isStopped || (["wrap-up", "refuse", "degrade"].includes(session.action) && session.reason !== "budget_spent");
  return h(
    "div",
    { class: "heading" },
    h(
      "div",
      { class: "title" },
      h("div", { class: "line" }, h("h1", {}, name(session.name)), statePill(session.state)),
      h(
        "div",
        { class: "facts" },
        ["Agent", "User", "Team", "Tenant", "Model"].map((label) => fact(label, session[label.toLowerCase()])),
        fact("Started", format.moment(session.started)),
      ),
    ),
    h(
      "div",
      { class: "tools" },
      session.budgets.length > 0 && button("Grant budget", "", () => askToGrant(session.budgets, session, onDone)),
      isHeldBack && button("Resume", isStopped && "primary", () => askToResume(session, onDone)),
      !isStopped && button("Stop session", "danger", () => askToStop(session, onDone)),
    ),
  );
}

const callout = (tone, title, text, tool) =>
  h("div", { class: ["callout", tone], role: "status" }, h("div", {}, h("strong", {}, title), h("p", {}, text)), tool);

function ofLoop(session, story, select) {
  const { loop } = story;
  const steps = new Map();
  for (const { mark, step } of loop.steps.map((each) => story.byStep.get(each))) {
    if (VERBS[mark?.label] && !steps.has(mark.label)) steps.set(mark.label, `${VERBS[mark.label]} at step ${step}`);
  }
  const told = new Intl.ListFormat("en-GB").format(steps.values());
  const tools = loop.reason === "agent_cycle" ? [] : loop.tools;
  const text = [
    format.reason(loop.reason || "No progress"),
    tools.map((tool, at) => [at ? ", " : ": ", h("code", {}, name(tool))]),
    `. The loop has cost ${format.usd(loop.usd)}, ${format.percent(loop.usd / (session.usd || 1))} of the session.`,
    told && ` The agent was ${told}.`,
  ];
  const title = `A loop ${loop.onset < loop.steps.at(-1) ? "began" : "was found"} at step ${loop.onset}`;
  return callout(
    "warn",
    title,
    text,
    h("button", { class: "button", onclick: () => select(loop.onset) }, `Show step ${loop.onset}`),
  );
}

function ofShadow(session, story) {
  const refused = story.calls.filter((call) => call.shadow_action === "refuse" && call.action !== "refuse");
  if (!refused.length) return null;
  const cost = format.usd(refused.reduce((sum, call) => sum + call.usd, 0));
  const text = `${format.reason(refused[0].shadow_reason)}. It let ${format.plural(refused.length, "call")} pass, which cost ${cost}.`;
  return callout("shadow", `Shadow mode would have stopped this session at step ${refused[0].step}`, text);
}

function ofState(session, story) {
  if (session.state === "stopped") {
    const effect =
      session.mode === "shadow"
        ? "The policy is in shadow mode, so calls still pass."
        : "Calls are refused until someone resumes it.";
    return callout("bad", `Stopped by ${session.stopped_by}`, effect);
  }
  if (session.state !== "blocked" || session.reason === story.loop?.reason) return null;
  const wayOut = session.reason === "budget_spent" ? "Grant more budget" : "Resume the session";
  return callout("bad", format.reason(session.reason), `${wayOut} to let it go on.`);
}

export const findings = (session, story, select) => [
  ofState(session, story),
  story.loop && ofLoop(session, story, select),
  ofShadow(session, story),
];

export function figures(session) {
  const { usage } = session;
  const fullest = session.budgets.toSorted((a, b) => b.share - a.share)[0];
  const others = [
    session.open_calls > 0 && `${format.count(session.open_calls)} in flight`,
    session.refused_calls > 0 && `${format.count(session.refused_calls)} refused`,
    `latest ${format.ago(session.last)}`,
  ];
  const perCall = session.calls ? `${format.usd(session.usd / session.calls)} a call` : "";
  const estimated = session.estimated_calls > 0 ? ` · ${format.count(session.estimated_calls)} estimated` : "";
  const cached = usage.cache_read > 0 ? ` · ${format.percent(usage.cache_read / usage.input)} cached` : "";
  const limit = fullest && `${format.amount(fullest.limit, fullest.unit)}${fullest.unit === "usd" ? "" : " token"}`;
  return h(
    "div",
    { class: "card stats" },
    stat("Cost", format.usd(session.usd), perCall + estimated),
    stat(
      "Tokens",
      format.compact(tokensOf(usage)),
      `${format.compact(usage.input)} in · ${format.compact(usage.output)} out${cached}`,
    ),
    stat("Calls", format.count(session.calls), others.filter(Boolean).join(" · ")),
    fullest && stat("Fullest budget", format.percent(fullest.share), `of the ${limit} ${budgetKind(fullest)}`),
  );
}
