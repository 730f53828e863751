// A long grid of appearances to review, each linked to its moment.

import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { joined } from "../core/format.js";
import { button } from "./controls.js";
import { attachSources, createMomentLink, describeMoment } from "./moment-link.js";
import { pagedList } from "./paged-list.js";
import { selection } from "./selection.js";

/** `filter()` gives fields of the `tracks` operation. */
export function appearanceGrid({ filter, note, empty }, signal) {
  const element = h("section", { class: "stack", "aria-label": "Appearances" });
  const picks = selection(element);
  let shown = [];

  async function fetchPage(page) {
    const { tracks, next } = await call("tracks", { ...filter(), ...page });
    return { rows: await attachSources(tracks), next };
  }

  function build(track) {
    return picks.tile(track, joined(track.person ?? "Unnamed", describeMoment(track)), createMomentLink(track));
  }

  const onpage = (_, rows) => {
    picks.show((shown = rows));
    head.hidden = !rows.length;
  };
  const list = pagedList({ layout: "grid faces", fetchPage, build, empty, onpage }, signal);
  const head = h(
    "div",
    { class: "heading" },
    h("p", { class: "muted" }, note),
    button("Select all shown", picks.chooseAll, { kind: "quiet" }),
  );
  element.append(head, list.element, picks.bar);
  return { element, refresh: list.refresh, listUnnamedIds: () => shown.filter(({ person }) => person === null).map(({ id }) => id) };
}
