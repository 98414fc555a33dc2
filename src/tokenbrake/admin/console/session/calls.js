// The calls around the selected one, and its whole record.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { name, pill, table } from "../lib/parts.js";

const PAGE = 10;
const LEAD_IN = 4;

const decision = (call) =>
  call.mark ? pill(call.mark.label, call.mark.tone) : call.isOnset && pill("Loop begins", "warn");

const COLUMNS = [
  ["Step", (call) => call.step, "number step"],
  ["Time", (call) => h("span", { class: "muted" }, format.clock(call.at)), "time"],
  ["Agent", (call) => name(call.node)],
  ["Tools", (call) => h("span", { class: "id" }, name(call.tools.join(", ")))],
  ["Input", (call) => format.count(call.input), "number"],
  ["Output", (call) => format.count(call.output), "number"],
  ["Cost", (call) => format.exactUsd(call.usd), "number"],
  ["Decision", decision, "narrow"],
];

export function callTable({ calls }, selected, onSelect) {
  const at = calls.indexOf(selected);
  const first = Math.max(0, Math.min(at - LEAD_IN, calls.length - PAGE));
  const shown = calls.slice(first, first + PAGE);
  const row = (call) => ({ class: ["pickable", call === selected && "selected"], onclick: () => onSelect(call.step) });
  const turn = (label, call) =>
    h("button", { class: "button", disabled: !call, onclick: () => onSelect(call.step) }, label);
  const dropped = calls[0].step > 1 ? `; the first ${format.count(calls[0].step - 1)} are no longer kept` : "";
  const span = `Steps ${shown[0].step}–${shown.at(-1).step} of ${format.count(calls.at(-1).step)}${dropped}`;
  const earlier = first > 0 && calls[Math.max(0, first - PAGE + LEAD_IN)];
  const later = first + PAGE < calls.length && (calls[first + PAGE + LEAD_IN] ?? calls.at(-1));
  const pager = [h("span", { class: "muted" }, span), turn("Earlier", earlier), turn("Later", later)];
  return [table(COLUMNS, shown, row), calls.length > PAGE && h("footer", { class: "pager" }, pager)];
}

export function callDetails(call) {
  const seconds = (milliseconds) => format.duration(milliseconds / 1000);
  const id = (text) => text && h("span", { class: "id" }, name(text));
  const isSwapped = call.model_served && call.model_served !== call.model_asked;
  const facts = {
    Step: [`${call.step} `, decision(call)],
    Why: call.mark?.reason && format.reason(call.mark.reason),
    Turn: call.turn > 0 && `${call.turn} of its task`,
    Time: `${format.day(call.at)}, ${format.clock(call.at)}`,
    Took: call.duration_ms > 0 && `${seconds(call.duration_ms)}, first byte after ${seconds(call.first_byte_ms)}`,
    Agent: name([call.node, call.agent_version].filter(Boolean).join(" ")),
    Parent: call.parent && name(call.parent),
    Model: name(call.model_asked),
    "Served by": isSwapped && name(call.model_served),
    Tools: id(call.tools.join(", ")),
    Input: `${format.count(call.input)} tokens${call.cache_read ? `, ${format.count(call.cache_read)} cached` : ""}`,
    Output: `${format.count(call.output)} tokens`,
    Cost: `${format.exactUsd(call.usd)}${call.estimated ? ", estimated" : ""}`,
    Outcome: [call.status, call.ending.replace("_", " ")].filter(Boolean).join(", "),
    Trace: id(call.trace_id),
    History: id(call.history_hash),
  };
  const entry = ([label, value]) => value && [h("dt", {}, label), h("dd", {}, value)];
  return h("dl", { class: "details" }, Object.entries(facts).map(entry));
}
