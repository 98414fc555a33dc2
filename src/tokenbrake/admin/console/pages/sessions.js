// Every session, the latest first.

import { get } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import * as format from "../lib/format.js";
import * as parts from "../lib/parts.js";

const { choice, empty, name } = parts;
const PAGE = 25;
const TYPING_PAUSE_MS = 200;
const STATES = new Map([
  ["", "All"],
  ["active", "Active"],
  ["flagged", "Flagged"],
  ["blocked", "Blocked"],
  ["stopped", "Stopped"],
  ["shadow", "Shadow"],
]);
const COLUMNS = [
  ["Session", parts.sessionLink, "session"],
  ["State", (session) => parts.statePill(session.state), "narrow"],
  ["Agent", (session) => name(session.agent)],
  ["User", (session) => name(session.user)],
  ["Last intervention", intervention, "broad"],
  ["Calls", (session) => format.count(session.calls), "number"],
  ["Tokens", (session) => format.compact(parts.tokensOf(session.usage)), "number"],
  ["Cost", (session) => format.usd(session.usd), "number"],
  ["Last call", (session) => parts.when(session.last), "number narrow"],
];

function intervention({ flagged, shadow_reason }) {
  return flagged ? parts.pill(format.reason(flagged), flagged === shadow_reason ? "shadow" : "warn") : name("");
}

export function sessionsPage({ live, query }) {
  const filter = { state: query.get("state") ?? "", search: query.get("search") ?? "" };
  const [body, pager] = [parts.slot(), h("footer", { class: "pager" })];
  let cursors = [null];
  let typing;

  // The sidecar searches for a second at a time, and says where it got to.
  async function load() {
    const [asked, sessions] = [cursors, []];
    let cursor = asked.at(-1);
    do {
      const page = await get("/sessions", { ...filter, cursor, limit: PAGE - sessions.length });
      sessions.push(...page.sessions);
      cursor = page.next;
    } while (cursor && sessions.length < PAGE && asked === cursors);
    return { sessions, next: cursor };
  }

  function draw({ sessions, next }) {
    const isNarrowed = filter.state || filter.search || cursors.length > 1;
    const none = isNarrowed
      ? empty("No session matches", "Sessions are kept for 8 days after their last call.")
      : empty("No sessions yet", "One appears as soon as a call passes through the gateway.");
    const turn = (label, to) => h("button", { class: "button", disabled: !to, onclick: () => turnTo(to) }, label);
    show(body, sessions.length ? parts.table(COLUMNS, sessions) : none);
    const [newer, older] = [cursors.length > 1 && cursors.slice(0, -1), next && [...cursors, next]];
    show(
      pager,
      (newer || older) && [
        h("span", { class: "muted" }, `Page ${cursors.length}`),
        turn("Newer", newer),
        turn("Older", older),
      ],
    );
  }

  function turnTo(chosen) {
    cursors = chosen;
    reload();
  }

  function narrow(change) {
    history.replaceState(null, "", `#/sessions?${new URLSearchParams(Object.assign(filter, change))}`);
    turnTo([null]);
  }

  function oninput({ target }) {
    clearTimeout(typing);
    typing = setTimeout(narrow, TYPING_PAUSE_MS, { search: target.value });
  }

  const reload = live.every(3, load, draw);
  live.atEnd(() => clearTimeout(typing));
  const placeholder = "Search by id, agent, user, team or model";
  const search = h("input", {
    type: "search",
    placeholder,
    "aria-label": "Search",
    maxlength: 256,
    value: filter.search,
    oninput,
  });
  const states = choice("State", STATES, filter.state, (state) => narrow({ state }));
  return h(
    "div",
    { class: "stack" },
    h("div", { class: "heading" }, h("h1", {}, "Sessions")),
    h("section", { class: "card", "aria-label": "Sessions" }, h("header", {}, search, states), body, pager),
  );
}
