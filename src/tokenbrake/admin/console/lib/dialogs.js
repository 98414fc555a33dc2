// The questions asked before anything is changed.

import { post, sessionPath } from "./api.js";
import { h, show } from "./dom.js";
import * as format from "./format.js";
import { budgetKind, budgetTitle, NEARLY_FULL } from "./parts.js";

function ask({ title, body, verb, tone, act, onDone }) {
  const failure = h("p", { class: "failure", role: "alert" });
  const confirm = h("button", { class: ["button", tone] }, verb);
  const cancel = h("button", { class: "button", type: "button", onclick: () => dialog.close() }, "Cancel");
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await act();
      dialog.close();
      onDone();
    } catch (error) {
      show(failure, error.message);
      confirm.disabled = false;
    }
  }
  const form = h("form", { onsubmit }, h("h2", {}, title), body, failure, h("footer", {}, cancel, confirm));
  const dialog = h("dialog", { "aria-label": title }, form);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

export function askToStop(session, onDone) {
  const effect =
    session.mode === "shadow"
      ? "The policy is in shadow mode, so the stop is only recorded and calls still pass."
      : "Its live streams are cut on every replica, and its next calls are refused. You can resume it later.";
  const act = () => post(`${sessionPath(session.id)}/stop`);
  ask({ title: "Stop this session?", body: h("p", {}, effect), verb: "Stop session", tone: "danger", act, onDone });
}

export function askToResume(session, onDone) {
  const effect = "This lifts a stop, a loop verdict and any degrading. Budgets stay as they are.";
  const act = () => post(`${sessionPath(session.id)}/resume`);
  ask({ title: "Resume this session?", body: h("p", {}, effect), verb: "Resume", tone: "primary", act, onDone });
}

/** `session` is needed if one of the budgets is a session's. */
export function askToGrant(budgets, session, onDone) {
  // Money for one session must not go to its whole team by default, unless that is what has run out.
  const need = (budget) => (budget.scope === "session" ? Math.max(budget.share, NEARLY_FULL) : budget.share);
  const neediestFirst = budgets.toSorted((a, b) => need(b) - need(a));
  const option = (budget) =>
    h(
      "option",
      {},
      `${budgetTitle(budget).slice(0, 40)}: ${budgetKind(budget)}, ${format.percent(budget.share)} spent`,
    );
  const [which, amount, unit] = [h("select", { onchange }, neediestFirst.map(option)), h("input"), h("span")];
  const chosen = () => neediestFirst[which.selectedIndex];
  function onchange() {
    const inUsd = chosen().unit === "usd";
    Object.assign(amount, {
      type: "number",
      required: true,
      autofocus: true,
      min: inUsd ? 0.01 : 1,
      step: inUsd ? 0.01 : 1,
    });
    show(unit, inUsd ? "US dollars to add" : "Tokens to add");
  }
  function act() {
    const { scope, id, tenant, per, unit } = chosen();
    const grant = { [unit]: amount.valueAsNumber, per: per ?? "life" };
    if (scope === "session") return post(`${sessionPath(session.id)}/grant`, grant);
    return post("/budgets/grant", { scope, id, tenant, ...grant });
  }
  onchange();
  const body = [
    h("label", {}, h("span", {}, "Budget"), which),
    h("label", {}, unit, amount),
    h("p", {}, "The grant lasts until the budget's period ends, and is logged under your token's name."),
  ];
  ask({ title: "Grant more budget", body, verb: "Grant", tone: "primary", act, onDone });
}
