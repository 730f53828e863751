// Everyone, by screen time: named people, or the groups that have no name yet.

import { call } from "../core/api.js";
import { fill, h, link, personLink } from "../core/dom.js";
import { count, duration, number } from "../core/format.js";
import { keepFresh, live } from "../core/live.js";
import { addButton } from "../parts/adding.js";
import { filterBox, heading, linkButton, tabs } from "../parts/controls.js";
import { pagedList } from "../parts/paged-list.js";
import { face } from "../parts/pictures.js";
import { createEnrollButton } from "../parts/portraits.js";
import { emptyState } from "../parts/states.js";

export async function peopleView(root, params, signal) {
  const unnamed = params.has("unnamed");
  const total = h("span", { class: "muted" });
  let contains = null;

  async function fetchPage(page) {
    const reply = await call("people", { unnamed, contains, ...page });
    return { ...reply, rows: reply.people };
  }

  function empty() {
    if (contains) return emptyState("search", "Nobody by that name", `No name contains “${contains}”.`);
    if (!live.status.tracks)
      return emptyState(
        "people",
        "Nobody yet",
        "People appear here once there is footage to find them in.",
        addButton(),
      );
    if (unnamed) return emptyState("check", "No unnamed groups", "Everyone that castlist found has a name.");
    return emptyState(
      "people",
      "No names yet",
      "Answer a few questions, and castlist names the rest.",
      linkButton("Start naming", "#/tag", { kind: "primary" }),
    );
  }

  const onpage = (page) => fill(total, page.total ? number(page.total) : null);
  const list = pagedList({ layout: "grid people", fetchPage, build: personCard, empty, onpage }, signal);
  const filter = filterBox("Filter by name", (text) => {
    contains = text;
    list.restart();
  });
  const kinds = createPeopleTabs(unnamed ? "unnamed" : "named");
  fill(root, heading(["People ", total], !unnamed && filter, kinds, createEnrollButton()), list.element);
  keepFresh(list.refresh, signal);
  await list.restart();
}

export function createPeopleTabs(current) {
  return tabs("Kind", [
    ["Named", link("people"), current === "named"],
    ["Unnamed", link("people", { unnamed: 1 }), current === "unnamed"],
    ["Strangers", link("dismissed", { kind: "ignore" }), current === "ignore"],
    ["Hidden", link("dismissed", { kind: "not_a_face" }), current === "not_a_face"],
  ]);
}

function personCard({ name, cover, stranger, tracks, screen_time_s: timeS }) {
  return h(
    "a",
    { class: `person-card${stranger ? " stranger" : ""}`, href: personLink(name, cover) },
    face(cover),
    h("strong", { title: name }, h("bdi", {}, name ?? (stranger ? "Stranger" : "Unnamed"))),
    h("span", { class: "muted small" }, count(tracks, "appearance")),
    timeS > 0 && h("span", { class: "muted small" }, duration(timeS)),
  );
}
