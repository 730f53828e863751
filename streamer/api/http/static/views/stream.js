// A live stream: its latest frame, who is in view, and its visits.

import { call } from "../core/api.js";
import { h, link, mirror } from "../core/dom.js";
import { keepFresh, VISIT_TOPICS } from "../core/live.js";
import { sendWrite } from "../core/writes.js";
import { button, field, tabs } from "../parts/controls.js";
import { formDialog } from "../parts/dialogs.js";
import { face } from "../parts/pictures.js";
import { toast } from "../parts/toasts.js";
import { createLiveFrame } from "./live-frame.js";
import { formatVisitor, openVisitDialog } from "./visit-dialog.js";
import { createVisitList } from "./visit-list.js";

/** @typedef {import("./visit-dialog.js").Visit} Visit */

/** @param {{id: number, name: string | null}} source */
export function createRenameButton(source) {
  return button("Rename…", () => {
    const input = h("input", { value: source.name, maxlength: 200, placeholder: "Front door", autocomplete: "off" });
    const submit = () => sendWrite("name_stream", { source: source.id, name: input.value.trim() || null });
    formDialog({ title: "Name this stream", text: null, action: "Save", submit }, field("Name", input));
    input.select();
  });
}

/** @param {number} sourceId */
function createInViewPanel(sourceId) {
  const tiles = h("ul", { class: "grid faces" });
  const nobody = h("p", { class: "muted" }, "Nobody at this moment.");
  /** @param {Visit} visit */
  const createTile = (visit) => {
    const attributes = { type: "button", class: "scene-card visit-card", onclick: () => openVisitDialog(visit) };
    return h("li", {}, h("button", attributes, face(visit.track), h("strong", {}, h("bdi", {}, formatVisitor(visit)))));
  };
  const showTiles = mirror(tiles, createTile, (/** @type {Visit} */ visit) => JSON.stringify({ ...visit, end_s: 0 }));

  async function refreshTiles() {
    const { visits } = await call("visits", { source: sourceId, in_view: true });
    showTiles(visits);
    nobody.hidden = visits.length > 0;
  }

  const attributes = { class: "in-view panel", "aria-label": "In view" };
  return { element: h("section", attributes, h("h2", {}, "In view"), tiles, nobody), refresh: refreshTiles };
}

/**
 * Open the visit of the parameter `track`, or else the one that was in progress at the time `t`.
 *
 * @param {number} sourceId
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 */
async function openLinkedVisit(sourceId, params, signal) {
  const [track, timeS] = [Number(params.get("track")), Number(params.get("t"))];
  if (!track && !timeS) return;
  const filter = track ? { track } : { since_s: timeS, until_s: timeS + 0.01 };
  const [visit] = (await call("visits", { source: sourceId, ...filter, limit: 1 })).visits;
  if (signal.aborted) return;
  if (visit) openVisitDialog(visit);
  else toast("That appearance belongs to no visit. It is listed under Faces.");
}

/**
 * Append the view of the stream `sourceId` to `root`.
 *
 * @param {HTMLElement} root
 * @param {number} sourceId
 * @param {URLSearchParams} params
 * @param {() => Promise<void>} showFaces Appends the grid of all the stream's tracks to `root`.
 * @param {AbortSignal} signal
 */
export async function showStream(root, sourceId, params, showFaces, signal) {
  const showsFaces = params.get("tab") === "faces";
  const inView = createInViewPanel(sourceId);
  root.append(
    h("div", { class: "watching live" }, createLiveFrame(sourceId, signal), inView.element),
    tabs("Contents", [
      ["Visits", link("video", { id: sourceId }), !showsFaces],
      ["Faces", link("video", { id: sourceId, tab: "faces" }), showsFaces],
    ]),
  );
  keepFresh(inView.refresh, signal, VISIT_TOPICS);
  await inView.refresh();
  if (showsFaces) return showFaces();
  const visitList = createVisitList(sourceId, signal);
  root.append(visitList.element);
  keepFresh(visitList.refresh, signal, VISIT_TOPICS);
  await Promise.all([visitList.refresh(), openLinkedVisit(sourceId, params, signal)]);
}
