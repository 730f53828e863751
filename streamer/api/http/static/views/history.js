// The answers of all clients, latest first, each with undo or redo.

import { call } from "../core/api.js";
import { getClientName } from "../core/client.js";
import { fill, h, link } from "../core/dom.js";
import { clock, count, joined } from "../core/format.js";
import { keepFresh } from "../core/live.js";
import { describeAnswer, formatAuthor } from "../parts/answer-text.js";
import { redo, undo } from "../parts/answers.js";
import { createClientButton } from "../parts/client-name.js";
import { button, heading, linkButton, tabs } from "../parts/controls.js";
import { pagedList } from "../parts/paged-list.js";
import { face } from "../parts/pictures.js";
import { emptyState } from "../parts/states.js";

/** @typedef {import("../parts/answer-text.js").HistoryEntry} HistoryEntry */

const MAX_FACES = 3;

/** @param {HistoryEntry} entry */
function describeState({ state, undone_by: undoneBy }) {
  return {
    active: null,
    undone: `undone${formatAuthor(undoneBy)}`,
    redone: "undone, then redone",
    erased: "erased since",
    final: "cannot be undone",
  }[state];
}

/** @param {HistoryEntry} entry */
function createRow(entry) {
  const { answer: answerId, state, tracks, track_count: trackCount } = entry;
  const details = joined(
    `#${answerId}${formatAuthor(entry.client)}`,
    clock(entry.time_s),
    trackCount > 1 && count(trackCount, "appearance"),
    describeState(entry),
  );
  return h(
    "div",
    { class: "row history-row", "data-state": state },
    h(
      "div",
      { class: "face-stack" },
      (tracks.length ? tracks.slice(0, MAX_FACES) : [null]).map((trackId) => face(trackId)),
    ),
    h(
      "div",
      { class: "row-text" },
      h("strong", {}, h("bdi", {}, describeAnswer(entry.op, entry))),
      h("span", { class: "muted" }, details),
    ),
    state === "active" && button("Undo", () => undo(answerId)),
    state === "undone" && button("Redo", () => redo(answerId)),
  );
}

/**
 * @param {HTMLElement} root
 * @param {URLSearchParams} params With `mine`, only the answers of this browser are listed.
 * @param {AbortSignal} signal
 */
export async function showHistoryView(root, params, signal) {
  const isOwnOnly = params.has("mine");
  const fetchPage = async (/** @type {object} */ page) => {
    const { answers, next } = await call("history", { by: isOwnOnly ? getClientName() : null, ...page });
    return { rows: answers, next };
  };
  const empty = () =>
    emptyState(
      "history",
      "No answers yet",
      "Every answer and correction is listed here, where it can be undone.",
      linkButton("Start naming", "#/tag", { kind: "primary" }),
    );
  const list = pagedList(/** @type {any} */ ({ layout: "rows panel", fetchPage, build: createRow, empty }), signal);
  const authorTabs = tabs("Author", [
    ["Everyone", link("history"), !isOwnOnly],
    ["Mine", link("history", { mine: 1 }), isOwnOnly],
  ]);
  fill(root, heading("History", createClientButton(), authorTabs), list.element);
  keepFresh(list.refresh, signal);
  await list.restart();
}
