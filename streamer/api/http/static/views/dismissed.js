// The tracks that were marked as strangers or hidden as not a face, each of which can be restored.

import { call } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { keepFresh } from "../core/live.js";
import { correct } from "../parts/answers.js";
import { button, heading } from "../parts/controls.js";
import { attachSources, createMomentLink } from "../parts/moment-link.js";
import { pagedList } from "../parts/paged-list.js";
import { face } from "../parts/pictures.js";
import { emptyState } from "../parts/states.js";
import { createPeopleTabs } from "./people.js";

const TEXT_BY_KIND = {
  ignore: {
    note: "castlist does not ask about these people. Restore one to be asked again.",
    emptyTitle: "No strangers",
    emptyText: "Faces that you mark as “Stranger” are listed here.",
  },
  not_a_face: {
    note: "These were marked as “Not a face”, and are left out everywhere else.",
    emptyTitle: "Nothing is hidden",
    emptyText: "Pictures that you mark as “Not a face” are listed here.",
  },
};

/** @param {{track: number, source: number, start_s: number, file: string}} row */
function createTile(row) {
  const restoreButton = button("Restore", () => correct("reinstate", { track: row.track }));
  return h("div", { class: "tile" }, face(row.track), createMomentLink(row), restoreButton);
}

/**
 * @param {HTMLElement} root
 * @param {URLSearchParams} params `kind` is `ignore` or `not_a_face`.
 * @param {AbortSignal} signal
 */
export async function showDismissedView(root, params, signal) {
  const kind = params.get("kind") === "ignore" ? "ignore" : "not_a_face";
  const { note, emptyTitle, emptyText } = TEXT_BY_KIND[kind];
  const noteElement = h("p", { class: "muted", hidden: true }, note);
  const options = {
    layout: "grid faces",
    build: createTile,
    empty: () => emptyState("check", emptyTitle, emptyText),
    async fetchPage(/** @type {object} */ page) {
      const { tracks, next } = await call("dismissed", { kind, ...page });
      return { rows: await attachSources(tracks), next };
    },
    onpage(/** @type {object} */ _, /** @type {object[]} */ rows) {
      noteElement.hidden = !rows.length;
    },
  };
  const list = pagedList(/** @type {any} */ (options), signal);
  fill(root, heading("People", createPeopleTabs(kind)), noteElement, list.element);
  keepFresh(list.refresh, signal);
  await list.restart();
}
