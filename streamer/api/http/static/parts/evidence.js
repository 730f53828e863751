// The dialog that lists the evidence for a track's name.

import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { clock, fileName, joined, number, percent } from "../core/format.js";
import { button } from "./controls.js";
import { openDialog } from "./dialogs.js";
import { face } from "./pictures.js";

/** @type {Record<string, string>} */
const LABELS_BY_KIND = {
  answer: "Answer",
  portrait: "Portrait",
  region: "Face region",
  removed: "Evidence in a removed source",
  caption: "Caption",
  subtitle: "Subtitle",
  chapter: "Chapter",
  hint: "Hint",
  person_tag: "Person tag",
  keyword: "Keyword",
  file_name: "File name",
  directory: "Folder name",
  title: "Title",
  sidecar: "Sidecar",
};

/**
 * @typedef {object} Evidence
 * @property {string} kind
 * @property {number | null} track
 * @property {string | null} client
 * @property {number | null} time_s
 * @property {string | null} text
 * @property {string | null} jpeg
 * @property {string | null} path
 * @property {number | null} start_s
 */

/**
 * @param {Evidence} evidence
 * @param {number} trackId The track whose name is explained.
 */
function createEvidenceItem({ kind, track, client, time_s: timeS, text, jpeg, path, start_s: startS }, trackId) {
  const title = [
    LABELS_BY_KIND[kind],
    text && `“${text}”`,
    client && `by ${client}`,
    track !== null && track !== trackId && kind !== "portrait" && "for a similar face",
  ];
  const details = joined(timeS && clock(timeS), path && fileName(path), startS !== null && `at ${clock(startS)}`);
  return h(
    "li",
    { style: { display: "flex", gap: "0.75rem", "align-items": "center", "overflow-wrap": "anywhere" } },
    track !== null && h("div", { style: { flex: "0 0 3.5rem" } }, face(track)),
    h(
      "div",
      {},
      h("p", {}, h("bdi", {}, title.filter(Boolean).join(" "))),
      jpeg && h("img", { alt: "", src: `data:image/jpeg;base64,${jpeg}`, style: { "max-width": "100%" } }),
      h("p", { class: "muted small", title: path }, h("bdi", {}, details)),
    ),
  );
}

/** @param {number} trackId */
export async function openEvidenceDialog(trackId) {
  /** @type {{track: {person: string | null, named_by: string, confidence: number}, evidence: Evidence[], total: number}} */
  const { track, evidence, total } = await call("explain", { track: trackId });
  const isPredicted = track.person !== null && track.named_by !== "answer";
  const items = evidence.map((item) => createEvidenceItem(item, trackId));
  return openDialog(
    track.person === null ? "This appearance has no name" : `Why ${track.person}?`,
    isPredicted && h("p", { class: "muted" }, `${percent(Math.min(track.confidence, 0.99))} certain, from:`),
    h("ul", { class: "stack", "aria-label": "Evidence", style: { padding: "0" } }, items),
    total > items.length && h("p", { class: "muted" }, `And ${number(total - items.length)} more.`),
  );
}

/** @param {number} trackId */
export function createEvidenceButton(trackId) {
  return button("Why this name?", () => openEvidenceDialog(trackId));
}
