// Records by hand someone that the detector missed.

import { Refusal } from "../core/api.js";
import { h } from "../core/dom.js";
import { clock } from "../core/format.js";
import { correct } from "../parts/answers.js";
import { field } from "../parts/controls.js";
import { formDialog } from "../parts/dialogs.js";
import { nameInput } from "../parts/name-input.js";
import { dismissToast, toast } from "../parts/toasts.js";
import { drawBox } from "./name-boxes.js";

const USUAL_LENGTH_S = 5;

export async function addAppearance(source, playback, overlay, signal) {
  playback.pause();
  const isVideo = source.kind === "video";
  const name = nameInput({ required: true });
  const [from, to] = [playback.time(), Math.min(playback.time() + USUAL_LENGTH_S, source.duration_s)].map(timeInput);
  const marking = h("input", { type: "checkbox" });
  const fields = () => ({
    source: source.id,
    name: name.value(),
    ...(isVideo ? { start_s: seconds(from), end_s: seconds(to) } : { start_s: playback.time() }),
  });
  let wanted = null;

  const submitted = await formDialog(
    {
      title: "Add an appearance",
      text: "For someone who is turned away, hidden or too small to be found.",
      action: "Add",
      submit: () => (marking.checked ? (wanted = fields()) : correct("add_appearance", fields())),
    },
    field("Name", name.element),
    isVideo && h("div", { class: "inline" }, field("From", from), field("To", to)),
    h("label", { class: "check" }, marking, "Mark the face next, so that castlist learns from it"),
  );
  if (!submitted || !wanted) return;

  if (isVideo) playback.seek(wanted.start_s);
  toast("Drag a box around the face. Escape cancels.", { lasting: true });
  const box = await drawBox(overlay, signal);
  dismissToast();
  if (box) await correct("add_appearance", { ...wanted, box });
}

function timeInput(timeS) {
  const hundredths = String(Math.floor((timeS % 1) * 100)).padStart(2, "0");
  return h("input", { required: true, autocomplete: "off", value: `${clock(timeS)}.${hundredths}` });
}

/** Reads 83.5, 1:23.5 or 0:01:23,5. */
function seconds(input) {
  const text = input.value.trim().replace(",", ".");
  if (!/^(\d+:){0,2}\d+(\.\d*)?$/.test(text))
    throw new Refusal({ message: `“${input.value}” is not a time such as 1:23.5` });
  return text.split(":").reduce((total, part) => total * 60 + Number(part), 0);
}
