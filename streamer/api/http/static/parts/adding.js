// The ways in for footage: drop it, choose it, or say where it is.

import { fill, h } from "../core/dom.js";
import { fileName, sentence } from "../core/format.js";
import { acceptDrops, button, field, fileButton } from "./controls.js";
import { openDialog } from "./dialogs.js";
import { icon } from "./icons.js";
import { addSource } from "./sources.js";
import { toast } from "./toasts.js";
import { uploadDropped, uploadFiles } from "./uploads.js";

export function addPanel(onadded = () => {}) {
  const adding = (add) => (given) => {
    add(given);
    onadded();
  };
  const zone = h(
    "div",
    { class: "drop-zone" },
    icon("upload"),
    h("strong", {}, "Drop videos or photos here"),
    h("span", { class: "muted" }, "They are copied into your library."),
    fileButton("Choose files", { kind: "primary", multiple: true }, adding(uploadFiles)),
  );
  return h("div", { class: "stack" }, acceptDrops(zone, adding(uploadDropped)), locationForm(onadded));
}

function locationForm(onadded) {
  const input = h("input", {
    required: true,
    autocomplete: "off",
    spellcheck: "false",
    placeholder: "~/Videos or rtsp://camera/stream",
  });
  const problem = h("p", { class: "problem", role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      // File managers copy a path with quotes around it.
      const source = await addSource(input.value.trim().replace(/^(["'])(.*)\1$/, "$2"));
      input.value = "";
      fill(problem);
      toast(`Added ${fileName(source.path)}.`);
      onadded();
    } catch (error) {
      fill(problem, sentence(error.message));
    }
  };
  return h(
    "form",
    { onsubmit },
    h(
      "div",
      { class: "inline" },
      field("Or name a folder, file or stream", input),
      h("button", { class: "button" }, "Add"),
    ),
    h("p", { class: "muted small" }, "Nothing is copied, and a folder is watched for new files."),
    problem,
  );
}

export function addDialog() {
  const dialog = openDialog(
    "Add footage",
    addPanel(() => dialog.close()),
  );
}

export const addButton = () => button("Add footage", addDialog, { kind: "primary", glyph: "plus" });
