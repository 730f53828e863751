// The dialog that exports a video or photo with faces blurred.

import { every } from "../core/api.js";
import { h } from "../core/dom.js";
import { fileName } from "../core/format.js";
import { button } from "./controls.js";
import { formDialog } from "./dialogs.js";
import { download } from "./exports.js";

const LIMITS =
  "Faces without a certain name are always blurred. Voices, bodies and text are not. Check the result before you share it.";

/** @typedef {{id: number, kind: string, path: string}} Source */

/** @param {Source} source */
export function createRedactionButton(source) {
  return button("Blur faces…", () => openRedactionDialog(source), /** @type {object} */ ({ glyph: "face" }));
}

/**
 * @param {string} legend
 * @param {Record<string, string>} attributes Of each input.
 * @param {string[][]} options The value and the label of each input.
 */
function createFieldset(legend, attributes, options) {
  const labels = options.map(([value, label], index) => {
    const input = h("input", { ...attributes, value, checked: attributes.type === "radio" && index === 0 });
    return h("label", {}, input, h("bdi", {}, label));
  });
  return h("fieldset", { class: "redaction-options" }, h("legend", {}, legend), labels);
}

/** @param {HTMLElement} fieldset */
const getCheckedValues = (fieldset) =>
  [...fieldset.querySelectorAll("input")].filter((input) => input.checked).map((input) => input.value);

/** @param {Source} source */
async function openRedactionDialog(source) {
  /** @type {{person: string | null}[]} */
  const tracks = await every("tracks", "tracks", { source: source.id });
  const names = [...new Set(tracks.flatMap((track) => track.person ?? []))].sort((a, b) => a.localeCompare(b));
  const modes = createFieldset("Blur", { type: "radio", name: "mode" }, [
    ["keep", "Everyone except the chosen people"],
    ["cover", "The chosen people"],
  ]);
  const people = createFieldset(
    "Chosen people",
    { type: "checkbox" },
    names.map((name) => [name, name]),
  );
  const answersOnly = h("input", { type: "checkbox" });
  const answersOnlyLabel = h("label", { class: "check" }, answersOnly, "Answers only: also blur predicted names");
  const name = `${fileName(source.path).replace(/\.\w+$/, "")} blurred.${source.kind === "video" ? "mp4" : "jpg"}`;
  /** @type {object | undefined} */
  let fields;
  const submit = () => {
    const [[mode = "keep"], chosenNames] = [getCheckedValues(modes), getCheckedValues(people)];
    if (mode === "cover" && !chosenNames.length) throw new Error("Choose at least one person to blur.");
    fields = { source: source.id, [mode]: chosenNames, answers_only: answersOnly.checked };
  };
  const options = { title: "Blur faces", text: LIMITS, action: "Export", submit };
  const inputs = names.length > 0 && [modes, people, answersOnlyLabel];
  if (await formDialog(options, inputs)) await download("redactions", name, fields);
}
