// Requests to the daemon. Addresses are relative, since the page lives under a secret path.

import { getClientName } from "./client.js";
import { formatErrorMessage } from "./error-messages.js";

export class Refusal extends Error {
  constructor({ code, message }) {
    super(formatErrorMessage({ code, message }));
    this.code = code;
  }
}

export const MAX_ROWS = 10_000; // in one reply

export const OFFLINE = { code: "offline", message: "The daemon is not answering. Is castlist still running?" };

export async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => Promise.reject(new Refusal(OFFLINE)));
  if (response.ok) return response;
  throw new Refusal((await response.json().catch(() => ({ error: OFFLINE }))).error);
}

export function post(path, fields) {
  const headers = { "content-type": "application/json" };
  return request(path, { method: "POST", headers, body: JSON.stringify(fields) });
}

export async function call(op, fields = {}) {
  return (await post(op, { client: getClientName(), ...fields })).json();
}

/** The rows under `key` of all pages. */
export async function every(op, key, fields) {
  let rows = [];
  for (let after = 0; after !== null;) {
    const page = await call(op, { ...fields, after });
    rows = rows.concat(page[key]);
    after = page.next;
  }
  return rows;
}
