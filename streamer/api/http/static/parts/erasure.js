// The confirmation of an operation that erases data, with its preview.

import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, fileName } from "../core/format.js";
import { sendWrite } from "../core/writes.js";
import { confirmDialog } from "./dialogs.js";

const MAX_LISTED_ITEMS = 5;

/**
 * @param {string[]} items The first items of a list.
 * @param {number} totalCount The length of the whole list.
 */
function formatList(items, totalCount) {
  const listed = items.slice(0, MAX_LISTED_ITEMS);
  return listed.join("; ") + (totalCount > listed.length ? ` and ${totalCount - listed.length} more` : "");
}

/**
 * Show what `op` would erase, and send it if the user confirms. Resolve to its reply, or to null if canceled.
 *
 * @param {"remove" | "forget"} op
 * @param {object} fields The fields of the request.
 * @param {{title: string, text: string, action: string}} labels
 * @returns {Promise<{tracks: number} | null>}
 */
export async function confirmErasure(op, fields, labels) {
  const preview = await call(op, { ...fields, dry_run: true });
  const lines = [
    preview.files && `${count(preview.files, "source")}: ${formatList(preview.paths.map(fileName), preview.files)}`,
    `${count(preview.tracks, "appearance")} and ${count(preview.answers, "answer")}`,
    preview.portraits && count(preview.portraits, "portrait"),
    (preview.visits || preview.snapshots) &&
      `${count(preview.visits, "visit")} and ${count(preview.snapshots, "snapshot")}`,
    preview.people.length && `Names that go: ${formatList(preview.people, preview.people.length)}`,
    preview.uploads && `${count(preview.uploads, "uploaded file")}, deleted from disk`,
    preview.kept_copies && `The faces and answers of ${count(preview.kept_copies, "file")} stay with a copy`,
  ];
  let reply = null;
  const submit = async () => {
    reply = await sendWrite(op, { ...fields, preview_id: preview.preview_id });
  };
  const items = lines.filter(Boolean).map((line) => h("li", {}, line));
  await confirmDialog({ ...labels, submit }, h("ul", { "aria-label": "What is erased" }, items));
  return reply;
}
