// Screen time, and who appears with whom.

import { call, MAX_ROWS } from "../core/api.js";
import { fill, h, link, personLink } from "../core/dom.js";
import { count, duration } from "../core/format.js";
import { keepFresh } from "../core/live.js";
import { heading, linkButton, tabs } from "../parts/controls.js";
import { nameInput } from "../parts/name-input.js";
import { pagedList } from "../parts/paged-list.js";
import { face } from "../parts/pictures.js";
import { emptyState } from "../parts/states.js";

const TABS = { search: "Moments", "screen-time": "Screen time", together: "Together" };

export function searchHeading(current) {
  return heading(
    "Search",
    tabs(
      "Kind",
      Object.entries(TABS).map(([view, label]) => [label, link(view), view === current]),
    ),
  );
}

export async function screenTimeView(root, _, signal) {
  let longestS = 0;

  async function fetchPage(page) {
    const { people, next } = await call("people", page);
    if (!page.after) longestS = people[0]?.screen_time_s ?? 0;
    return { rows: people.map((person) => ({ ...person, share: person.screen_time_s / (longestS || 1) })), next };
  }

  const build = ({ name, cover, share, tracks, sources, screen_time_s: timeS }) =>
    barRow(
      personLink(name),
      [face(cover), h("bdi", {}, name)],
      share,
      timeS,
      `${count(tracks, "appearance")} in ${count(sources, "source")}`,
    );
  const empty = () =>
    emptyState(
      "people",
      "No names yet",
      "Screen time is counted for people with a name.",
      linkButton("Start naming", "#/tag", { kind: "primary" }),
    );
  const list = pagedList({ layout: "rows panel", fetchPage, build, empty }, signal);
  fill(root, searchHeading("screen-time"), list.element);
  keepFresh(list.refresh, signal);
  await list.restart();
}

export async function togetherView(root, params, signal) {
  const person = params.get("person");
  const name = nameInput({ "aria-label": "Person", placeholder: "Everyone", value: person, submitOnPick: true });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = link("together", { person: name.value() });
  };

  // The operation has no pages, so each one is the end of a longer list.
  async function fetchPage({ after, limit }) {
    const { pairs } = await call("together", { person, limit: Math.min(after + limit + 1, MAX_ROWS) });
    const share = (pair) => ({ ...pair, share: pair.together_s / (pairs[0].together_s || 1) });
    const end = after + limit;
    return { rows: pairs.slice(after, end).map(share), next: pairs.length > end ? end : null };
  }

  const build = ({ people, share, together_s: timeS, sources }) =>
    barRow(
      link("search", { person: people }),
      h("span", {}, h("bdi", {}, people[0]), h("span", { class: "muted" }, " and "), h("bdi", {}, people[1])),
      share,
      timeS,
      count(sources, "source"),
    );
  const empty = () =>
    emptyState("people", "Nobody together", "Pairs appear here once two named people share the picture.");
  const list = pagedList({ layout: "rows panel", fetchPage, build, empty }, signal);
  fill(
    root,
    searchHeading("together"),
    h("form", { class: "inline narrow", onsubmit }, name.element, h("button", { class: "button" }, "Show")),
    list.element,
  );
  keepFresh(list.refresh, signal);
  await list.restart();
}

function barRow(href, who, share, timeS, detail) {
  return h(
    "a",
    { class: "bar-row", href },
    h("span", { class: "who" }, who),
    h("span", { class: timeS > 0 && "bar", style: { "--share": share } }),
    h(
      "span",
      { class: "amount" },
      timeS > 0 && h("strong", {}, duration(timeS)),
      h("small", { class: "muted" }, detail),
    ),
  );
}
