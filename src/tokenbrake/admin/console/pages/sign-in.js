// Asks for a token. The address stays as it is, so that the link in an alert still leads to its session.

import { token } from "../lib/api.js";
import { h } from "../lib/dom.js";

export function signInPage(error, onSignIn) {
  if (error.code === "api_off") {
    return h("div", { class: "card sign-in" }, h("h1", {}, "The console is off"), h("p", {}, error.message));
  }
  const secret = h("input", { type: "password", required: true, autofocus: true, autocomplete: "current-password" });
  function onsubmit(event) {
    event.preventDefault();
    token.set(secret.value);
    onSignIn();
  }
  return h(
    "form",
    { class: "card sign-in", onsubmit },
    h("h1", {}, "Sign in"),
    h(
      "p",
      {},
      "Enter an admin token. On your own machine, open the link that ",
      h("code", {}, "tokenbrake up"),
      " prints.",
    ),
    h("label", {}, h("span", {}, "Token"), secret),
    h("p", { class: "failure", role: "alert" }, token.get() && "That token was not accepted."),
    h("button", { class: "button primary" }, "Sign in"),
  );
}
