// Enrollment of a person from portraits, and the list of a person's portraits.

import { every } from "../core/api.js";
import { fill, h, personLink } from "../core/dom.js";
import { clock, count, joined } from "../core/format.js";
import { emit } from "../core/live.js";
import { sendWrite } from "../core/writes.js";
import { button, field } from "./controls.js";
import { confirmDialog, formDialog } from "./dialogs.js";
import { nameInput } from "./name-input.js";
import { face } from "./pictures.js";
import { toast } from "./toasts.js";

const MAX_PHOTO_BYTES = 23 * 2 ** 20; // Its base64 must fit in one request.

/** @typedef {{portrait: number, name: string, file_name: string | null, time_s: number}} Portrait */

/**
 * @param {File} file
 * @returns {Promise<string>}
 */
function readBase64(file) {
  if (file.size > MAX_PHOTO_BYTES) throw new Error(`a portrait can be at most ${MAX_PHOTO_BYTES / 2 ** 20} MiB`);
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).replace(/^[^,]*,?/, ""));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/**
 * Enroll each of `files` in its own request, and open the person. Throw an error that lists the rejected files.
 *
 * @param {string} name
 * @param {File[]} files
 */
async function enrollFiles(name, files) {
  const problems = [];
  let [portraitCount, namedCount] = [0, 0];
  for (const file of files) {
    try {
      const reply = await sendWrite("enroll", { name, photos: [await readBase64(file)] });
      portraitCount += reply.portraits.length + reply.existing.length;
      namedCount += reply.named;
    } catch (error) {
      problems.push(`“${file.name}”: ${/** @type {Error} */ (error).message}.`);
    }
  }
  const summary = portraitCount ? `Enrolled ${count(portraitCount, "portrait")} of ${name}.` : "";
  if (portraitCount) emit("answered", { op: "enroll", name });
  if (problems.length) throw new Error([summary, ...problems].join(" ").trim());
  toast(namedCount ? `${summary} Named ${count(namedCount, "appearance")}.` : summary);
  location.assign(personLink(name, null));
}

/** @param {string} name The initial value of the name field. */
function openEnrollDialog(name) {
  const nameField = nameInput(/** @type {object} */ ({ value: name, required: true }));
  const fileInput = h("input", { type: "file", multiple: true, required: true });
  const options = {
    title: "Enroll from portraits",
    text: "Each photo must show one clear face. Only the face is kept, and it does not count as an appearance.",
    action: "Enroll",
    submit: () => enrollFiles(nameField.value(), [...fileInput.files]),
  };
  return formDialog(options, field("Name", nameField.element), field("Portraits", fileInput));
}

/** Return a button that opens the enrollment dialog, with `name` filled in. */
export function createEnrollButton(name = "") {
  return button(name ? "Add portraits…" : "Enroll a person…", () => openEnrollDialog(name));
}

/** @param {Portrait} portrait */
function confirmDeletion({ portrait, name }) {
  const submit = async () => {
    await sendWrite("unenroll", { portraits: [portrait] });
    emit("answered", { op: "unenroll", name });
  };
  const text = "The appearances that only this portrait names lose the name. This cannot be undone.";
  return confirmDialog({ title: `Delete this portrait of ${name}?`, text, action: "Delete", submit });
}

/** @param {Portrait} portrait */
function createPortraitTile(portrait) {
  return h(
    "div",
    { class: "tile", title: joined(portrait.file_name, clock(portrait.time_s)) },
    h("div", { class: "tile-face" }, face(portrait.portrait)),
    button("Delete…", () => confirmDeletion(portrait), /** @type {object} */ ({ kind: "quiet" })),
  );
}

/**
 * Return a section with the portraits of `name`, which is hidden while there are none, and a function that reloads it.
 *
 * @param {string} name
 */
export function createPortraitList(name) {
  const element = h("section", { class: "stack", "aria-label": "Portraits", hidden: true });
  let shownIds = "";

  async function refresh() {
    /** @type {Portrait[]} */
    const portraits = await every("portraits", "portraits", { person: name }).catch((error) => {
      element.hidden = true;
      throw error;
    });
    const ids = portraits.map(({ portrait }) => portrait).join();
    element.hidden = !portraits.length;
    if (ids === shownIds) return;
    shownIds = ids;
    fill(element, h("h2", {}, "Portraits"), h("div", { class: "grid faces" }, portraits.map(createPortraitTile)));
  }

  return { element, refresh };
}
