// Signs in, and shows the page that the address names.

import { get, token } from "./lib/api.js";
import { h, show } from "./lib/dom.js";
import { Live } from "./lib/live.js";
import { empty, pill } from "./lib/parts.js";
import { alertsPage } from "./pages/alerts.js";
import { overviewPage } from "./pages/overview.js";
import { sessionPage } from "./pages/session.js";
import { sessionsPage } from "./pages/sessions.js";
import { signInPage } from "./pages/sign-in.js";

const PAGES = new Map([
  ["", ["Overview", overviewPage]],
  ["sessions", ["Sessions", sessionsPage]],
  ["alerts", ["Alerts", alertsPage]],
]);
const [pages, account, trouble, page] = ["pages", "account", "trouble", "page"].map((id) =>
  document.getElementById(id),
);
let live;

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function leave() {
  live?.end();
  document.querySelector("dialog")?.close();
  show(trouble);
}

function askForToken(error) {
  leave();
  show(pages);
  show(account);
  page.replaceChildren(signInPage(error, open));
}

function signOut() {
  token.forget();
  open();
}

function onTrouble(error) {
  if (["unauthorized", "api_off"].includes(error?.code)) return askForToken(error);
  if (error && !error.code) console.error(error);
  document.body.classList.toggle("stale", Boolean(error));
  show(trouble, error && h("p", {}, h("strong", {}, "Not up to date. "), `${error.message} Trying again…`));
}

function showAccount(status) {
  show(
    account,
    status.mode === "shadow" && pill("Shadow mode", "shadow"),
    h("span", { class: "live" }, "Live"),
    h("span", { class: "muted" }, status.token.name, !status.token.may_write && " (read-only)"),
    h("button", { class: "link", onclick: signOut }, "Sign out"),
  );
}

function open() {
  if (location.hash.startsWith("#token=")) {
    token.set(decoded(location.hash.slice("#token=".length)));
    history.replaceState(null, "", "#/");
  }
  const [, section, id, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/);
  const [title, build] = PAGES.get(section) ?? [
    "Not found",
    () => empty("No such page", "Choose one from the bar above."),
  ];
  leave();
  page.replaceChildren();
  scrollTo(0, 0);
  document.title = `${title} · tokenbrake`;
  live = new Live(onTrouble);
  live.every(
    10,
    () => get("/status"),
    (status) => {
      showAccount(status);
      if (page.firstChild) return;
      const link = ([path, [label]]) =>
        h("a", { href: `#/${path}`, "aria-current": path === section && "page" }, label);
      const shown = section === "sessions" && id ? sessionPage : build;
      show(pages, [...PAGES].map(link));
      page.append(shown({ live, status, id: decoded(id), query: new URLSearchParams(query) }));
    },
  );
}

addEventListener("hashchange", open);
document.addEventListener("visibilitychange", () => document.hidden || live.refresh());
open();
