// A batch of one person's least certain tracks, confirmed or rejected as one answer.

import { call } from "../core/api.js";
import { fill, h, personLink } from "../core/dom.js";
import { percent } from "../core/format.js";
import { on } from "../core/live.js";
import { latestOnly } from "../core/timing.js";
import { correct } from "../parts/answers.js";
import { button, heading, linkButton } from "../parts/controls.js";
import { attachSources, createMomentLink, describeMoment } from "../parts/moment-link.js";
import { face } from "../parts/pictures.js";
import { emptyState } from "../parts/states.js";

/** @typedef {{id: number, source: number, start_s: number, named_by: string, confidence: number}} Track */
/** @typedef {{trackId: number, element: HTMLElement, isWrong: HTMLInputElement, isUnsure: HTMLInputElement}} Tile */

const BATCH_SIZE = 24;

/**
 * @param {Track & {file: string}} track
 * @param {string} name
 * @returns {Tile}
 */
function createTile(track, name) {
  const isWrong = h("input", { type: "checkbox", "aria-label": `Not ${name}: ${describeMoment(track)}` });
  const isUnsure = h("input", { type: "checkbox" });
  isWrong.addEventListener("input", () => Object.assign(isUnsure, { checked: false }));
  isUnsure.addEventListener("input", () => Object.assign(isWrong, { checked: false }));
  const confidence = h("span", { class: "stamp" }, percent(Math.min(track.confidence, 0.99)));
  const element = h(
    "li",
    {},
    h(
      "div",
      { class: "tile" },
      h("div", { class: "tile-face" }, face(track.id), confidence, isWrong),
      createMomentLink(track),
    ),
    h("label", { class: "check small muted" }, isUnsure, "Cannot tell"),
  );
  return { trackId: track.id, element, isWrong, isUnsure };
}

/**
 * @param {HTMLElement} root
 * @param {URLSearchParams} params `name` is the person.
 * @param {AbortSignal} signal
 */
export async function showReviewView(root, params, signal) {
  const name = params.get("name") ?? "";
  const selectLatest = latestOnly();
  /** @type {Set<number>} */
  const unsureIds = new Set();
  /** @type {Tile[]} */
  let tiles = [];
  const grid = h("ul", { class: "grid faces review", onchange: updateSubmitButton });
  const submitButton = button("", submitBatch, /** @type {object} */ ({ kind: "primary" }));
  const note = `Least certain first. Mark the faces that are not ${name}; the others are confirmed.`;
  // The buttons follow the grid, so that the user scrolls past every face before confirming it.
  const batch = h(
    "section",
    { class: "stack", "aria-label": "Doubtful faces", hidden: true },
    h("p", { class: "muted" }, note),
    grid,
    h("div", { class: "tools" }, submitButton, button("Mark all as wrong", markAllWrong)),
  );
  const doneState = emptyState("check", "Nothing left to review", `No other face has a predicted name of ${name}.`);
  doneState.hidden = true;

  function getVerdicts() {
    const decided = tiles.filter((tile) => !tile.isUnsure.checked);
    const listIds = (/** @type {boolean} */ isWrong) =>
      decided.filter((tile) => tile.isWrong.checked === isWrong).map((tile) => tile.trackId);
    return { confirm: listIds(false), reject: listIds(true) };
  }

  function updateSubmitButton() {
    const { confirm, reject } = getVerdicts();
    const parts = [
      confirm.length && `Confirm ${confirm.length}`,
      reject.length && `${confirm.length ? "reject" : "Reject"} ${reject.length}`,
    ];
    fill(submitButton, parts.filter(Boolean).join(", ") || "Next");
  }

  function markAllWrong() {
    for (const tile of tiles) tile.isWrong.checked = !tile.isUnsure.checked;
    updateSubmitButton();
  }

  async function fetchBatch() {
    const limit = BATCH_SIZE + unsureIds.size;
    /** @type {{tracks: Track[]}} */
    const { tracks } = await call("tracks", { person: name, order: "least_certain", limit }).catch((error) =>
      error.code === "not_found" ? { tracks: [] } : Promise.reject(error),
    );
    const doubtful = tracks.filter((track) => track.named_by !== "answer" && !unsureIds.has(track.id));
    return attachSources(doubtful.slice(0, BATCH_SIZE));
  }

  async function loadBatch() {
    /** @type {(Track & {file: string})[] | null} */
    const tracks = await selectLatest(fetchBatch());
    if (!tracks || signal.aborted) return;
    tiles = tracks.map((track) => createTile(track, name));
    fill(
      grid,
      tiles.map((tile) => tile.element),
    );
    batch.hidden = !tiles.length;
    doneState.hidden = tiles.length > 0;
    updateSubmitButton();
    scrollTo(0, 0);
  }

  async function submitBatch() {
    const { confirm, reject } = getVerdicts();
    for (const tile of tiles) if (tile.isUnsure.checked) unsureIds.add(tile.trackId);
    if (!confirm.length && !reject.length) return loadBatch();
    try {
      await correct("review", { name, confirm, reject });
    } catch (error) {
      if (/** @type {{code?: string}} */ (error).code === "not_found") await loadBatch();
      throw error;
    }
  }

  const title = ["Is this ", h("bdi", {}, name), "?"];
  fill(root, heading(title, linkButton("All appearances", personLink(name, null))), batch, doneState);
  // Changes from elsewhere do not reload the batch, since that would confirm faces that the user has not seen.
  on("answered", loadBatch, signal);
  await loadBatch();
}
