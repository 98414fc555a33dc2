// One session: what it cost, where it went wrong, and the brake.

import { get, sessionPath } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import * as parts from "../lib/parts.js";
import { callDetails, callTable } from "../session/calls.js";
import { tokenCurve } from "../session/curve.js";
import { agentGraph } from "../session/graph.js";
import { storyOf } from "../session/story.js";
import { figures, findings, heading } from "../session/summary.js";
import { timelineView } from "../session/timeline.js";

const { card, empty, list, slot } = parts;

export function sessionPage({ live, status, id }) {
  const [top, graph, calls, details, budgets, activity] = Array.from({ length: 6 }, slot);
  const [curve, timeline] = [tokenCurve(live, select), timelineView(live, select)];
  let [story, chosen, drawnSteps] = [null, null, null];
  const selected = () => story.byStep.get(chosen) ?? story.byStep.get(story.focus);

  function select(step) {
    chosen = step;
    drawSelection();
    timeline.reveal(step);
  }

  function drawSelection() {
    const call = selected();
    show(calls, call ? callTable(story, call, select) : empty("No call has ended yet", "Each is listed as it ends."));
    show(details, call ? callDetails(call) : empty("Nothing to show", "Choose a call to see its record."));
    timeline.select(call?.step);
    curve.select(call?.step);
  }

  async function load() {
    try {
      const session = await get(sessionPath(id));
      const hasNews = session.steps !== drawnSteps;
      const [{ alerts }, told] = await Promise.all([
        get("/alerts", { session: session.id }),
        hasNews && get(`${sessionPath(id)}/timeline`),
      ]);
      return { session, alerts, told };
    } catch (error) {
      if (error.code === "not_found") return { missing: error.message };
      throw error;
    }
  }

  function draw({ session, alerts, told, missing }) {
    rest.hidden = Boolean(missing);
    if (missing) return show(top, h("div", { class: "card" }, empty("Session not found", missing)));
    if (told) [story, drawnSteps] = [storyOf(told, session), session.steps];
    document.title = `${session.name} · tokenbrake`;
    show(
      top,
      heading(session, status.token.may_write, live.refresh),
      findings(session, story, select),
      figures(session),
    );
    const alertRows = alerts.map((alert) => parts.alertRow(alert, [alert.detail], false));
    const budgetRows = session.budgets.map((budget) => parts.budgetRow(budget));
    show(activity, list(alertRows, empty("No alerts", "Nothing has been raised about this session.")));
    show(
      budgets,
      list(budgetRows, empty("No budgets", "The policy sets none for this session, or for whoever runs it.")),
    );
    if (!told) return;
    show(graph, agentGraph(story));
    curve.draw(story);
    timeline.draw(story);
    drawSelection();
  }

  top.className = "stack";
  const rest = h(
    "div",
    { class: "stack", hidden: true },
    card("Timeline", timeline.element, timeline.legend),
    h("div", { class: "columns wider-left" }, card("Cumulative tokens", curve.element), card("Agents", graph)),
    h("div", { class: "columns wider-left" }, card("Calls", calls), card("Selected call", details)),
    h("div", { class: "columns wider-left" }, card("Alerts and actions", activity), card("Budgets", budgets)),
  );
  live.every(1, load, draw);
  return h("div", { class: "stack" }, top, rest);
}
