// Calls to the admin API.

import { session } from "./session.js";

const ROOT = new URL("..", import.meta.url);
const PATIENCE_MS = 15_000;

/** A reply that is no success, with the fields of its problem document. */
export class Problem extends Error {
  constructor(status, { title, detail, hint, line }) {
    super([detail ?? title ?? `The server answered ${status}.`, hint].filter(Boolean).join("\n"));
    Object.assign(this, { status, line });
  }
}

/** Sends a request and gives its response. Empty `query` values are left out. */
export async function call(method, path, { query = {}, headers = {}, json, body } = {}) {
  const url = new URL(path, ROOT);
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
  const response = await fetch(url, {
    method,
    headers: {
      authorization: `Bearer ${session.token}`,
      ...(json && { "content-type": "application/json" }),
      ...headers,
    },
    body: json ? JSON.stringify(json) : body,
    cache: "no-store",
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response;
  throw new Problem(response.status, await response.json().catch(() => ({})));
}

export const get = async (path, query) => (await call("GET", path, { query })).json();

export const post = async (path, json) => (await call("POST", path, { json })).json();

/** The start of a list, and how long all of it is. */
export async function list(path, limit) {
  const response = await call("GET", path, { query: { limit } });
  const items = await response.json();
  return { items, total: Number(response.headers.get("x-total-count") ?? items.length) };
}
