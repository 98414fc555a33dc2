// The admin API, and the token that opens it.

const STORED = "tokenbrake.token";
const PATIENCE_MS = 15_000;

export class ApiError extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

// Kept beyond the tab, because the link in an alert opens a new one.
export const token = {
  get: () => localStorage.getItem(STORED) ?? "",
  set: (secret) => localStorage.setItem(STORED, secret.trim()),
  forget: () => localStorage.removeItem(STORED),
};

async function send(path, query, options) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null && value !== ""));
  const headers = { authorization: `Bearer ${token.get().replace(/[^!-~]/g, "?")}` };
  let reply;
  try {
    reply = await fetch(`api${path}?${given}`, { headers, signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  } catch {
    throw new ApiError("unreachable", "The sidecar does not answer.");
  }
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({}));
  throw new ApiError(error?.code ?? "failed", error?.message ?? `The sidecar answered ${reply.status}.`);
}

export const get = async (path, query = {}) => (await send(path, query)).json();
export const post = async (path, body = {}) =>
  (await send(path, {}, { method: "POST", body: JSON.stringify(body) })).json();

export async function download(path, query) {
  const reply = await send(path, query);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await reply.blob());
  link.download = reply.headers.get("content-disposition").match(/filename="(.+)"/)[1];
  link.click();
  URL.revokeObjectURL(link.href);
}

// With its tenant spelt out, even as empty, no id reads as a dot segment.
export const sessionPath = (id) =>
  `/sessions/${id.includes(":") ? "" : ":"}${id.replace(/[^\w%:@.~-]/gu, encodeURIComponent)}`;
