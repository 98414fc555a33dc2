// Figures, times and codes as people read them.

const number = (options) => new Intl.NumberFormat("en-US", options).format;
const date = (options) => {
  const { format } = new Intl.DateTimeFormat("en-GB", options);
  return (seconds) => format(seconds * 1000);
};

const cents = number({ style: "currency", currency: "USD" });
const fractions = number({ style: "currency", currency: "USD", minimumFractionDigits: 4 });
const plain = number({ style: "currency", currency: "USD", maximumFractionDigits: 6 });
const short = number({ notation: "compact", maximumSignificantDigits: 3 });

export const count = number();
export const compact = (amount) => short(amount).replace("K", "k");
export const exactUsd = (amount) => (amount && amount < 0.0001 ? "<$0.0001" : fractions(amount));
export const usd = (amount) => (amount >= 0.01 || !amount ? cents(amount) : exactUsd(amount));
export const usdTick = (amount) => (amount >= 1000 ? `$${compact(amount)}` : plain(amount).replace(/\.00$/, ""));
export const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.floor(share * 100 + 1e-9)}%`);
export const amount = (value, unit) => (unit === "usd" ? usd(value) : compact(value));
export const plural = (howMany, noun) => `${count(howMany)} ${noun}${howMany === 1 ? "" : "s"}`;

export const clock = date({ timeStyle: "medium" });
export const minute = date({ timeStyle: "short" });
export const day = date({ day: "numeric", month: "short" });
export const moment = (seconds) => `${day(seconds)}, ${minute(seconds)}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 59.5) return `${Math.round(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}

export function ago(seconds) {
  const passed = Date.now() / 1000 - seconds;
  return passed < 10 ? "just now" : `${duration(passed)} ago`;
}

const REASONS = {
  loop_repeat: "Same call, same result",
  loop_same_error: "A tool keeps failing",
  loop_no_results: "Searches find nothing new",
  loop_endless_wait: "Polling with no change",
  loop_dialogue: "Messages go back and forth",
  loop_resend: "The same request is resent",
  same_call: "The same call is repeated",
  any_two: "Two signs of a loop",
  agent_cycle: "Agents delegate in a circle",
  stream_repetition: "A reply repeats itself",
  max_turns: "Too many turns",
  task_timeout: "The task ran out of time",
  call_timeout: "A call ran out of time",
  budget_spent: "A budget is spent",
  budget_busy: "Calls in flight hold the budget",
  budget_unearned: "Spending too fast",
  budget_share: "A budget is nearly spent",
  output_cap: "Output capped to fit a budget",
  rate_limited: "Over a rate limit",
  rate: "Over a rate limit",
  fast_burn: "A budget is burning fast",
  outlier: "Far costlier than its peers",
  stopped: "Stopped by an operator",
};

export const reason = (code) => REASONS[code] ?? code.replaceAll("_", " ");
