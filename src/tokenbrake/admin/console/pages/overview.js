// Where the money is going, and what needs a look.

import { download, get } from "../lib/api.js";
import { chart, colour } from "../lib/chart.js";
import { askToGrant } from "../lib/dialogs.js";
import { h, show } from "../lib/dom.js";
import * as format from "../lib/format.js";
import * as parts from "../lib/parts.js";

const { card, choice, empty, list, name, slot, table } = parts;
const SPANS = new Map([
  [60, "1 hour"],
  [1440, "24 hours"],
  [10080, "7 days"],
]);
const SCOPES = new Map([
  ["agent", "Agent"],
  ["team", "Team"],
  ["user", "User"],
  ["model", "Model"],
]);
const ROWS = 6;

export function overviewPage({ live, status, query }) {
  const tenant = query.get("tenant");
  const view = { live, status, tenant, load: (path, more) => get(path, { tenant, limit: ROWS, ...more }) };
  return h(
    "div",
    { class: "stack" },
    h("div", { class: "heading" }, h("h1", {}, "Overview"), status.tenants.length > 0 && tenantChoice(view)),
    h("div", { class: "columns wide-left" }, spendOverTime(view), budgets(view)),
    h("div", { class: "columns wide-left" }, burning(view), alerts(view)),
    h("div", { class: "columns wide-left" }, shadow(view), spenders(view)),
  );
}

function tenantChoice({ status, tenant }) {
  const option = (value) => h("option", { value, selected: value === tenant }, value || "All tenants");
  const onchange = ({ target }) => (location.hash = `#/?${new URLSearchParams({ tenant: target.value })}`);
  return h("select", { "aria-label": "Tenant", onchange }, ["", ...status.tenants].map(option));
}

function spendOverTime({ live, tenant }) {
  let [minutes, points] = [60, []];
  const totals = h("div", { class: "totals" });
  const blank = h("div", { class: "overlay" });
  const isMidnight = (at) => format.minute(at) === "00:00";
  const { element, plot } = chart(live, {
    height: 236,
    scales: {
      x: { range: ({ data: [at] }, first, last) => [first - (at[1] - at[0]) / 2, last + (at[1] - at[0]) / 2] },
    },
    x: { values: (_, ticks) => ticks.map((at) => (isMidnight(at) ? format.day(at) : format.minute(at))) },
    y: { values: (_, ticks) => ticks.map(format.usdTick) },
    series: [{ paths: uPlot.paths.bars({ size: [0.72, 24], radius: 0.2 }), width: 0, fill: () => colour("accent") }],
    tip: (at) => [
      h("strong", {}, format.usd(points[at].usd)),
      h("span", {}, `${format.plural(points[at].calls, "call")} · ${format.moment(points[at].at)}`),
    ],
  });

  const reload = live.every(
    3,
    () => get("/spend/series", { tenant, minutes }),
    (series) => {
      const { total } = series;
      const each =
        { 60: "minute", 3600: "hour" }[series.seconds_per_point] ?? format.duration(series.seconds_per_point);
      points = series.points;
      plot.setData([points.map((point) => point.at), points.map((point) => point.usd)]);
      element.classList.toggle("blank", !total.calls);
      show(
        blank,
        !total.calls && empty("No calls in this time", "Spend appears here as soon as a call passes through."),
      );
      show(
        totals,
        h("strong", {}, format.usd(total.usd)),
        h("span", {}, `${format.plural(total.calls, "call")} · ${format.compact(parts.tokensOf(total))} tokens`),
        h("small", {}, `USD per ${each}`),
      );
    },
  );
  const spans = choice("Time span", SPANS, minutes, (chosen) => reload((minutes = chosen)));
  return card("Spend", h("div", { class: "layered" }, totals, element, blank), spans);
}

function budgets({ live, status, load }) {
  const body = slot();
  const grant = (budget) =>
    h("button", { class: "link on-hover", onclick: () => askToGrant([budget], null, live.refresh) }, "Grant");
  const row = (budget) => parts.budgetRow(budget, status.token.may_write && grant(budget));
  const none = () =>
    empty("No shared budgets in use", "Budgets of users, teams and agents appear here, the fullest first.");
  live.every(
    3,
    () => load("/budgets", { limit: 5 }),
    ({ budgets }) => show(body, list(budgets.map(row), none())),
  );
  return card("Fullest budgets", body);
}

function burning({ live, load }) {
  const body = slot();
  const columns = (fastest) => [
    ["Session", parts.sessionLink],
    ["Agent", (session) => name(session.agent)],
    ["State", (session) => parts.statePill(session.state), "narrow"],
    ["Total", (session) => format.usd(session.usd), "number"],
    ["Last minute", (session) => rate(session.usd_per_minute, fastest), "number gauge"],
  ];
  const rate = (usd, fastest) => h("div", { class: "line" }, parts.meter(usd / fastest), h("b", {}, format.usd(usd)));
  const none = () => empty("Nothing is burning", "No session has spent anything in the last minute.");
  live.every(
    2,
    () => load("/burning"),
    ({ sessions }) => show(body, sessions.length ? table(columns(sessions[0].usd_per_minute), sessions) : none()),
  );
  return card("Burning fastest", body, h("a", { href: "#/sessions" }, "All sessions"));
}

function alerts({ live, load }) {
  const body = slot();
  const row = (alert) => parts.alertRow(alert, parts.whoRaised(alert));
  const none = () => empty("All quiet", "Loops, limits that trip and unusual spend are reported here.");
  live.every(
    2,
    () => load("/alerts", { severity: "p3", limit: 5 }),
    ({ alerts }) => show(body, list(alerts.map(row), none())),
  );
  return card("Recent alerts", body, h("a", { href: "#/alerts" }, "All alerts"));
}

function shadow({ live, load }) {
  const body = slot();
  const columns = [
    ["Session", parts.sessionLink],
    ["Agent", (session) => name(session.agent)],
    ["Why", (session) => parts.pill(format.reason(session.shadow_reason), "shadow"), "broad"],
    ["Total", (session) => format.usd(session.usd), "number"],
  ];
  const none = () =>
    empty("Nothing so far", "A rule in shadow mode lets calls pass, and lists here what it would stop.");
  live.every(
    5,
    () => load("/sessions", { state: "shadow", limit: 5 }),
    ({ sessions }) => show(body, sessions.length ? table(columns, sessions) : none()),
  );
  return card("Shadow mode would have stopped", body, h("a", { href: "#/sessions?state=shadow" }, "See all"));
}

function spenders({ live, tenant, load }) {
  let by = "agent";
  const body = slot();
  const row = (spend) => (each) =>
    h(
      "li",
      { class: "line spender" },
      name(each[spend.by[0]], `No ${spend.by[0]}`),
      parts.meter(each.usd / (spend.rows[0].usd || 1)),
      h("span", { class: "figure" }, format.usd(each.usd)),
    );
  const none = () => empty("Nothing spent", "No call has been charged today, in the policy's time zone.");
  const reload = live.every(
    10,
    () => load("/spend", { by, days: 1 }),
    (spend) => show(body, list(spend.rows.map(row(spend)), none())),
  );
  const onclick = () => download("/spend", { by, tenant, days: 1, format: "csv" }).catch(live.onTrouble);
  const scopes = choice("Scope", SCOPES, by, (chosen) => reload((by = chosen)));
  return card("Spend today", body, scopes, h("button", { class: "link", title: "Download every row", onclick }, "CSV"));
}
