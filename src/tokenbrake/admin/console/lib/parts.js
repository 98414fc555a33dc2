// Small pieces that several pages share.

import { h } from "./dom.js";
import * as format from "./format.js";

const STATES = { active: ["Active", "good"], idle: ["Idle"], blocked: ["Blocked", "bad"], stopped: ["Stopped", "bad"] };
const SEVERITIES = { p1: "bad solid", p2: "warn", p3: "", info: "faint" };
const PERIODS = { hour: "hourly", day: "daily", week: "weekly", month: "monthly" };
export const NEARLY_FULL = 0.8;

export const sessionHref = (id) => `#/sessions/${encodeURIComponent(id)}`;

/** A name that a client chose. It can neither stretch the page nor reorder the text around it. */
export const name = (text, otherwise = "–") =>
  text ? h("bdi", { class: "name", title: text }, text) : h("span", { class: "muted" }, otherwise);

export const slot = () => h("div", {}, h("div", { class: "loading", "aria-label": "Loading" }));

export const card = (title, body, ...tools) =>
  h(
    "section",
    { class: "card", "aria-label": title },
    h("header", {}, h("h2", {}, title), h("div", { class: "tools" }, tools)),
    body,
  );

export const empty = (title, hint) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, hint));

export const list = (rows, otherwise) => (rows.length ? h("ul", { class: "rows" }, rows) : otherwise);

export const pill = (text, tone) => h("span", { class: ["pill", tone] }, text);

export const statePill = (state) => pill(STATES[state][0], ["dotted", STATES[state][1]]);

export const stat = (label, value, note) =>
  h("div", { class: "stat" }, h("span", {}, label), h("strong", {}, value), h("small", {}, note));

export const when = (seconds) =>
  h("time", { class: "muted", title: `${format.day(seconds)}, ${format.clock(seconds)}` }, format.ago(seconds));

export const meter = (share, tone) =>
  h("div", { class: ["meter", tone] }, h("i", { style: { width: `${Math.min(100, share * 100).toFixed(1)}%` } }));

/** Buttons of which one is pressed. `options` maps each value to its label. */
export function choice(label, options, chosen, onChoose) {
  const button = ([value, text]) =>
    h("button", { "aria-pressed": String(value === chosen), onclick: (event) => choose(event.target, value) }, text);
  const buttons = [...options].map(button);
  function choose(pressed, value) {
    buttons.forEach((each) => each.setAttribute("aria-pressed", each === pressed));
    onChoose(value);
  }
  return h("div", { class: "choice", role: "group", "aria-label": label }, buttons);
}

/** Each column is [heading, cell of a row, class]. */
export function table(columns, rows, rowProperties = () => ({})) {
  const cells = (row) => columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)));
  const headings = columns.map(([heading, , kind]) => h("th", { class: kind, scope: "col" }, heading));
  const body = rows.map((row) => h("tr", rowProperties(row), cells(row)));
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, body)));
}

export const sessionLink = (session) =>
  h("a", { href: sessionHref(session.id) }, name([session.tenant, session.name].filter(Boolean).join(" / ")));

export const tokensOf = (usage) => usage.input + usage.output;

export function budgetTitle(budget) {
  if (budget.scope === "session") return "This session";
  return budget.id || `Callers with no ${budget.scope.replace("_", " ")}`;
}

export const budgetKind = (budget) => `${PERIODS[budget.per] ?? "lifetime"} ${budget.scope.replace("_", " ")} budget`;

export function budgetRow(budget, ...tools) {
  const tone = budget.shadow ? "shadow" : budget.share >= 0.95 ? "bad" : budget.share >= NEARLY_FULL && "warn";
  const [spent, limit] = [budget.spent, budget.limit].map((value) => format.amount(value, budget.unit));
  const notes = [
    budgetKind(budget),
    budget.tenant && budget.scope !== "tenant" && budget.tenant,
    budget.shadow && "in shadow",
    budget.granted > 0 && `${format.amount(budget.granted, budget.unit)} granted`,
  ];
  return h(
    "li",
    { class: "budget", title: budget.resets && `Resets ${format.moment(budget.resets)}` },
    h(
      "div",
      { class: "line" },
      name(budgetTitle(budget)),
      h("span", { class: "muted cut" }, notes.filter(Boolean).join(" · ")),
      tools,
      h(
        "span",
        { class: "figure" },
        spent,
        h("span", { class: "muted" }, ` / ${limit}${budget.unit === "usd" ? "" : " tokens"}`),
      ),
    ),
    h(
      "div",
      { class: "line" },
      meter(budget.share, tone),
      h("small", { class: "share" }, format.percent(budget.share)),
    ),
  );
}

/** `notes` are what to say under the title. */
export function alertRow(alert, notes, isLinked = Boolean(alert.session)) {
  const title = h(
    isLinked ? "a" : "span",
    { href: isLinked && sessionHref(alert.session), title: alert.title },
    alert.title,
  );
  const note = notes.filter(Boolean).join(" · ");
  return h(
    "li",
    { class: "alert" },
    pill(alert.severity === "info" ? "Info" : alert.severity.toUpperCase(), SEVERITIES[alert.severity]),
    h("div", {}, title, note && h("small", { title: note }, note)),
    when(alert.at),
  );
}

export const whoRaised = (alert) => [alert.tenant, alert.agent, alert.user, alert.session && format.usd(alert.usd)];
