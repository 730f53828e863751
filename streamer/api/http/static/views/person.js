// One person or unnamed group, with their appearances to review.

import { call, every } from "../core/api.js";
import { fill, h, link, mirror, personLink } from "../core/dom.js";
import { count, duration, joined } from "../core/format.js";
import { emit, keepFresh } from "../core/live.js";
import { correct } from "../parts/answers.js";
import { appearanceGrid } from "../parts/appearances.js";
import { button, linkButton } from "../parts/controls.js";
import { nameDialog } from "../parts/dialogs.js";
import { confirmErasure } from "../parts/erasure.js";
import { findRenamedPerson } from "../parts/known-names.js";
import { face } from "../parts/pictures.js";
import { createEnrollButton, createPortraitList } from "../parts/portraits.js";
import { emptyState, emptyView } from "../parts/states.js";
import { toast } from "../parts/toasts.js";

const NOTE = "Least certain first. Select any that are wrong; hold Shift for a run of them.";

const nobody = (error) => (error.code === "not_found" ? [{ people: [] }] : Promise.reject(error));

export function personView(root, params, signal) {
  return params.has("name")
    ? showPerson(root, params.get("name"), signal)
    : showGroup(root, Number(params.get("track")), signal);
}

async function showPerson(root, name, signal) {
  const header = h("div");
  const showHeader = mirror(header, personHeader);
  const empty = () => emptyState("face", "No appearances", "No face has this name at the moment.");
  const grid = appearanceGrid({ filter: () => ({ person: name, order: "least_certain" }), note: NOTE, empty }, signal);
  const portraits = createPortraitList(name);
  const missing = emptyView(
    "people",
    "Nobody has this name",
    "They may have been renamed, merged or forgotten.",
    linkButton("See the people", "#/people"),
  );

  let coverId = null;

  // The name is gone after a rename, and after the undo of a rename or of the answer that gave it.
  async function findSuccessorLink() {
    const currentName = await findRenamedPerson(name);
    if (currentName) return personLink(currentName);
    const [track] = coverId === null ? [] : (await call("tracks", { track: coverId })).tracks;
    return track && personLink(track.person, track.id);
  }

  async function refresh() {
    const [{ people }] = await Promise.all([call("people", { name }), grid.refresh(), portraits.refresh()]).catch(nobody);
    const successorLink = !people.length && (await findSuccessorLink());
    if (successorLink && !signal.aborted) return location.replace(successorLink);
    coverId = people[0]?.cover ?? coverId;
    showHeader(people);
    grid.element.hidden = !people.length;
    missing.hidden = !grid.element.hidden;
  }

  missing.hidden = true;
  fill(root, header, portraits.element, grid.element, missing);
  keepFresh(refresh, signal);
  await refresh();
}

function personHeader({ name, cover, tracks, sources, screen_time_s: timeS }) {
  const becomes = (op, key) => async (other) => {
    await correct(op, { name, [key]: other });
    location.replace(personLink(other));
  };
  const rename = () =>
    nameDialog({ title: `Rename ${name}`, action: "Rename", value: name, submit: becomes("rename", "to") });
  const merge = () =>
    nameDialog({
      title: `Merge ${name} into another person`,
      text: "Both sets of appearances take the name that you choose here.",
      action: "Merge",
      submit: becomes("merge", "into"),
    });
  return profile(
    cover,
    name,
    joined(
      timeS > 0 && `${duration(timeS)} on screen`,
      `${count(tracks, "appearance")} in ${count(sources, "source")}`,
    ),
    linkButton("Find moments", link("search", { person: name }), { kind: "primary", glyph: "search" }),
    linkButton("Review doubtful faces", link("review", { name })),
    linkButton("Seen with", link("together", { person: name })),
    createEnrollButton(name),
    button("Rename…", rename),
    button("Merge…", merge),
    button("Forget…", () => forget(name), { kind: "quiet" }),
  );
}

async function forget(name) {
  const reply = await confirmErasure("forget", { name }, {
    title: `Forget ${name}?`,
    text: "Their name, face pictures and face measurements are erased from the library. This cannot be undone. Your videos and photos are not touched.",
    action: "Forget for good",
  });
  if (!reply) return;
  toast(`Forgotten: ${count(reply.tracks, "appearance")} erased.`);
  location.replace("#/people");
  emit("answered");
}

async function showGroup(root, track, signal) {
  const header = h("div");
  const showHeader = mirror(header, createHeader);
  let group = null;
  const grid = appearanceGrid(
    { filter: () => (group === null ? { track } : { group, order: "least_certain" }), note: NOTE },
    signal,
  );

  async function refresh() {
    const [found] = (await call("tracks", { track })).tracks;
    if (signal.aborted) return;
    if (!found) return location.replace(link("people", { unnamed: 1 }));
    if (found.person !== null) return location.replace(personLink(found.person));
    group = found.group;
    const [totals] = await Promise.all([group !== null && call("people", { unnamed: true, group }), grid.refresh()]);
    showHeader([Boolean(totals.people?.[0]?.stranger)]);
  }

  // The answer covers only what the user has been shown. The model decides about the rest.
  const shown = () => [...new Set([track, ...grid.listUnnamedIds()])];
  const name = () =>
    nameDialog({
      title: "Who is this?",
      text: `This names the ${count(shown().length, "appearance")} shown.`,
      action: "Save",
      submit: (given) => correct("tag", { tracks: shown(), name: given }),
    });
  const ignore = async () => {
    await correct("ignore", { track });
    location.replace(link("people", { unnamed: 1 }));
  };
  const restore = async () => {
    const strangers = await every("dismissed", "tracks", { kind: "ignore", group });
    await correct("reinstate", { tracks: strangers.map((stranger) => stranger.track) });
  };

  function createHeader(isStranger) {
    const nameButton = button("Name this person…", name, { kind: "primary" });
    return isStranger
      ? profile(track, "Stranger", "castlist does not ask about this person.", nameButton, button("Restore", restore))
      : profile(track, "Unnamed", "These look like one person.", nameButton, button("Stranger", ignore));
  }

  fill(root, header, grid.element);
  keepFresh(refresh, signal);
  await refresh();
}

function profile(cover, title, facts, ...actions) {
  return h(
    "div",
    { class: "profile" },
    face(cover),
    h("div", {}, h("h1", {}, h("bdi", {}, title)), h("p", { class: "muted" }, facts)),
    h("div", { class: "tools" }, actions),
  );
}
