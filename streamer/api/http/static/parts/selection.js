// Appearances that can be selected, and the corrections that apply to a selection.

import { fill, h } from "../core/dom.js";
import { number, percent } from "../core/format.js";
import { correct } from "./answers.js";
import { button, iconButton } from "./controls.js";
import { nameDialog } from "./dialogs.js";
import { createEvidenceButton } from "./evidence.js";
import { icon } from "./icons.js";
import { face } from "./pictures.js";

/** Tiles belong inside `container`. `moreActions(tracks, apply)` may offer buttons of a view's own. */
export function selection(container, moreActions = () => null) {
  const bar = h("div", { class: "selection-bar", role: "group", "aria-label": "Corrections", hidden: true });
  let shown = [];
  let chosen = new Set();
  let anchor = null;

  function choose(ids) {
    chosen = new Set(ids);
    const tracks = shown.filter(({ id }) => chosen.has(id));
    for (const box of container.querySelectorAll(".tile input")) box.checked = chosen.has(Number(box.value));
    bar.hidden = !tracks.length;
    if (bar.hidden) return;
    fill(
      bar,
      h("strong", {}, `${number(tracks.length)} selected`),
      h("div", { class: "tools" }, corrections(tracks, apply), moreActions(tracks, apply)),
      iconButton("close", "Clear the selection", () => choose([])),
    );
  }

  async function apply(op, fields) {
    await correct(op, fields);
    choose([]);
    document.getElementById("view").focus({ preventScroll: true });
  }

  function toggle(id, { shiftKey, target: { checked } }) {
    const ids = shown.map((track) => track.id);
    const ends = [ids.indexOf(id), ids.indexOf(shiftKey && ids.includes(anchor) ? anchor : id)];
    const touched = new Set(ids.slice(Math.min(...ends), Math.max(...ends) + 1));
    anchor = id;
    choose(checked ? [...chosen, ...touched] : [...chosen].filter((other) => !touched.has(other)));
  }

  function tile(track, label, caption) {
    const box = h("input", {
      type: "checkbox",
      value: track.id,
      "aria-label": label,
      onclick: (event) => toggle(track.id, event),
    });
    return h(
      "div",
      { class: "tile" },
      h("div", { class: "tile-face" }, face(track.id), certainty(track), box),
      caption,
    );
  }

  return {
    bar,
    tile,
    choose,
    chooseAll: () => choose(shown.map(({ id }) => id)),
    /** Says which tracks have tiles now. Others drop out of the selection. */
    show(tracks) {
      shown = tracks;
      choose(tracks.map(({ id }) => id).filter((id) => chosen.has(id)));
    },
  };
}

function certainty(track) {
  if (track.named_by === "answer")
    return h("span", { class: "stamp confirmed", title: "Named by an answer" }, icon("check"));
  if (track.person === null) return null;
  const title = track.named_by === "hint" ? "Named from a text, such as a file name or a subtitle" : "Named by likeness";
  return h("span", { class: "stamp", title }, percent(Math.min(track.confidence, 0.99)));
}

function corrections(selected, apply) {
  const tracks = selected.map(({ id }) => id);
  const names = new Set(selected.map(({ person }) => person));
  const name = names.size === 1 ? selected[0].person : null;
  const move = () =>
    nameDialog({ title: "Who is this?", action: "Save", submit: (other) => apply("tag", { tracks, name: other }) });
  const split = () =>
    nameDialog({
      title: "Split off as another person",
      text: "These are one person, but not this one. Leave the name empty if you do not know it.",
      action: "Split off",
      optional: true,
      submit: (other) => apply("split_person", { tracks, name: other }),
    });
  return [
    name !== null && button("Confirm", () => apply("tag", { tracks, name }), { kind: "primary", glyph: "check" }),
    name !== null && button("Not this person", () => apply("reject", { tracks, name })),
    names.has(null) ? button("Name…", move, { kind: "primary" }) : button("Move to…", move),
    name !== null && button("Split off…", split),
    tracks.length > 1 && button("Same person", () => apply("same", { tracks })),
    tracks.length === 2 && button("Different people", () => apply("different", { tracks })),
    name !== null && tracks.length === 1 && createEvidenceButton(tracks[0]),
    button("Stranger", () => apply("ignore", { tracks })),
    button("Not a face", () => apply("not_a_face", { tracks })),
  ];
}
