// Retries a source, and reports the result.

import { fileName, sentence } from "../core/format.js";
import { on } from "../core/live.js";
import { sendWrite } from "../core/writes.js";
import { addSource } from "./sources.js";
import { toast } from "./toasts.js";

/** @typedef {{id: number, path: string, kind: string, state: string, partial: boolean, error: string | null}} Source */

/** @param {Source} source */
function showResult({ path, state, error }) {
  if (!error) return toast(`Read ${fileName(path)}.`);
  const result = state === "failed" ? "failed again" : "is still not fully readable";
  return toast(`${fileName(path)} ${result}. ${sentence(error)}`, { kind: "problem", lasting: true });
}

/** @param {Source} source */
export async function retrySource({ id, path }) {
  const subscription = new AbortController();
  const handleEvent = (/** @type {{source: Source}} */ { source }) => {
    if (source.id !== id) return;
    subscription.abort();
    showResult(source);
  };
  on(["source.done", "source.failed"], handleEvent, subscription.signal);
  toast(`Trying ${fileName(path)} again…`);
  try {
    const source = await addSource(path);
    // `add` does not read an unchanged file again.
    if (source.state === "done" && source.partial) await sendWrite("reindex", { source: id });
    else if (!["queued", "indexing"].includes(source.state)) handleEvent({ source });
  } catch (error) {
    subscription.abort();
    throw error;
  }
}
