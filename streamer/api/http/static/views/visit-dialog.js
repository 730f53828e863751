// One visit: its snapshot, its best face, and the answers that can be given about it.

import { h, personLink } from "../core/dom.js";
import { duration, joined } from "../core/format.js";
import { correct } from "../parts/answers.js";
import { button } from "../parts/controls.js";
import { nameDialog, openDialog } from "../parts/dialogs.js";
import { face } from "../parts/pictures.js";

/**
 * @typedef {object} Visit
 * @property {number} id
 * @property {string} path
 * @property {string | null} stream
 * @property {string | null} person
 * @property {string | null} guess
 * @property {number} track
 * @property {number[]} tracks
 * @property {number} start_s
 * @property {number} end_s
 * @property {boolean} in_view
 * @property {boolean} snapshot
 */

/** @param {Visit} visit */
export const formatVisitor = (visit) => visit.person ?? (visit.guess ? `Perhaps ${visit.guess}` : "Stranger");

/** @param {Visit} visit */
export const formatLength = (visit) => (visit.in_view ? "in view" : duration(visit.end_s - visit.start_s));

/** @param {Visit} visit */
export const createSnapshot = (visit) =>
  h("img", { alt: "Snapshot", loading: "lazy", src: `api/snapshots/${visit.id}` });

/** @param {Visit} visit */
export function openVisitDialog(visit) {
  /** @param {string} op @param {string | null} name */
  const answerVisit = (op, name) => correct(op, { tracks: visit.tracks, name });
  const promptForName = () => {
    dialog.close();
    nameDialog({
      title: "Who is this?",
      text: "Their other visits get the name too.",
      action: "Save",
      submit: (/** @type {string} */ name) => answerVisit("tag", name),
    });
  };
  const predictedName = visit.person ?? visit.guess;
  /** @param {string} op */
  const answerPrediction = (op) => {
    dialog.close();
    return answerVisit(op, predictedName);
  };
  const start = new Date(visit.start_s * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  const dialog = openDialog(
    formatVisitor(visit),
    h(
      "div",
      { class: "stack" },
      visit.snapshot ? createSnapshot(visit) : h("p", { class: "muted" }, "No snapshot of this visit is stored."),
      h(
        "div",
        { class: "who" },
        face(visit.track),
        h(
          "span",
          {},
          joined(start, formatLength(visit)),
          h("br"),
          h("bdi", { class: "muted" }, visit.stream ?? visit.path),
        ),
      ),
      h(
        "div",
        { class: "tools" },
        visit.guess !== null && button(`This is ${visit.guess}`, () => answerPrediction("tag")),
        button(predictedName ? "Someone else…" : "Name…", promptForName),
        predictedName !== null && button("Not this person", () => answerPrediction("reject")),
        h("a", { class: "button", href: personLink(predictedName, visit.track) }, "All appearances"),
      ),
    ),
  );
  dialog.classList.add("visit-dialog");
}
