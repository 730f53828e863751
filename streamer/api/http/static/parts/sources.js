// Sources: looking them up, adding, retrying and removing them.

import { confirmErasure } from "./erasure.js";
import { toast } from "./toasts.js";
import { call } from "../core/api.js";
import { count, fileName } from "../core/format.js";
import { emit } from "../core/live.js";
import { sendWrite } from "../core/writes.js";

/** A map from id to source. */
export async function sourcesById(ids) {
  if (!ids.length) return new Map();
  const { sources } = await call("sources", { ids: [...new Set(ids)], limit: ids.length });
  return new Map(sources.map((source) => [source.id, source]));
}

export async function addSource(location) {
  const { source } = await sendWrite("add", { source: location });
  emit("source.progress", { source });
  return source;
}

export async function unwatchSource({ id }) {
  const { source } = await sendWrite("unwatch", { source: id });
  emit("source.progress", { source });
  toast(`${fileName(source.path)} is no longer watched. Its files, faces and names stay in the library.`);
}

/** Asks first. Resolves to whether it was removed. */
export async function removeSource(source) {
  const reply = await confirmErasure("remove", { source: source.id }, {
    title: `Remove ${fileName(source.path)}?`,
    text: "Its faces, and your answers about them, are erased for good. Your original files are not touched.",
    action: "Remove",
  });
  if (!reply) return false;
  toast(`Removed, with ${count(reply.tracks, "appearance")}.`);
  emit("answered");
  return true;
}
