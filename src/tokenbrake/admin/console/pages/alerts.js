// What the sidecars raised, and what operators did about it.

import { get } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import * as format from "../lib/format.js";
import * as parts from "../lib/parts.js";

const { card, choice, empty, list, slot } = parts;
const SEVERITIES = new Map([
  ["p1", "P1"],
  ["p2", "P2 and up"],
  ["p3", "P3 and up"],
  ["info", "All"],
]);

function auditRow(entry) {
  const amount = entry.usd ? format.usd(entry.usd) : `${format.count(entry.tokens)} tokens`;
  const deed = { stop: "stopped a session", resume: "resumed a session", grant: `granted ${amount}` }[entry.action];
  const whom =
    entry.scope === "session"
      ? h("a", { href: parts.sessionHref(entry.id) }, parts.name(entry.id))
      : parts.name([entry.tenant, `${entry.scope.replace("_", " ")} ${entry.id}`].filter(Boolean).join(" / "));
  const what = h("div", {}, h("span", {}, `${entry.by} ${deed}`), h("small", {}, whom));
  return h("li", { class: "alert" }, what, parts.when(entry.at));
}

export function alertsPage({ live }) {
  let severity = "p3";
  const [recent, audit] = [slot(), slot()];
  const row = (alert) => parts.alertRow(alert, [...parts.whoRaised(alert), alert.detail]);

  const reload = live.every(
    3,
    () => get("/alerts", { severity, limit: 100 }),
    ({ alerts }) => show(recent, list(alerts.map(row), empty("All quiet", "No alert of this severity is on record."))),
  );
  live.every(
    5,
    () => get("/audit"),
    ({ entries }) =>
      show(audit, list(entries.map(auditRow), empty("No changes", "Every stop, resume and grant is listed here."))),
  );
  const severities = choice("Severity", SEVERITIES, severity, (chosen) => reload((severity = chosen)));
  return h(
    "div",
    { class: "stack" },
    h("div", { class: "heading" }, h("h1", {}, "Alerts")),
    h(
      "div",
      { class: "columns wider-left ragged" },
      card("Recent alerts", recent, severities),
      card("Audit log", audit),
    ),
  );
}
