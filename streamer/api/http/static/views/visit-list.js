// The visits to streams by day, latest first, with filters.

import { call } from "../core/api.js";
import { h, mirror } from "../core/dom.js";
import { joined } from "../core/format.js";
import { field } from "../parts/controls.js";
import { kindIcon } from "../parts/icons.js";
import { pagedList } from "../parts/paged-list.js";
import { face } from "../parts/pictures.js";
import { emptyState } from "../parts/states.js";
import { createSnapshot, formatLength, formatVisitor, openVisitDialog } from "./visit-dialog.js";

/** @typedef {import("./visit-dialog.js").Visit} Visit */

// No name starts with a space, so this value of the person filter is not one.
const STRANGERS = " strangers";

/** @param {Date} date @param {number} dayCount */
const addDays = (date, dayCount) => new Date(date.getFullYear(), date.getMonth(), date.getDate() + dayCount);

/** @param {number} timeS */
function formatDay(timeS) {
  const date = new Date(timeS * 1000);
  const dayIndex = [0, -1].findIndex((offset) => addDays(new Date(), offset).toDateString() === date.toDateString());
  return ["Today", "Yesterday"][dayIndex] ?? date.toLocaleDateString([], { dateStyle: "full" });
}

/** @param {Visit} visit @param {boolean} showsStream */
function createVisitCard(visit, showsStream) {
  const start = new Date(visit.start_s * 1000).toLocaleTimeString([], { timeStyle: "medium" });
  return h(
    "button",
    { type: "button", class: "scene-card visit-card", onclick: () => openVisitDialog(visit) },
    h(
      "span",
      { class: "thumbnail" },
      visit.snapshot ? createSnapshot(visit) : kindIcon("stream"),
      face(visit.track),
      h("span", { class: "stamp" }, formatLength(visit)),
    ),
    h("strong", {}, h("bdi", {}, formatVisitor(visit))),
    h("span", { class: "muted small" }, joined(start, showsStream && (visit.stream ?? visit.path))),
  );
}

/**
 * Return the list's `element`, and the function that loads or reloads it. It starts with the visits to `sourceId`.
 *
 * @param {number} sourceId
 * @param {AbortSignal} signal
 */
export function createVisitList(sourceId, signal) {
  const onchange = () => list.restart();
  const dayInput = h("input", { type: "date", min: "1971-01-01", max: "2999-12-31", onchange });
  /** @param {[string, string]} entry */
  const createOption = ([value, label]) => h("option", { value }, label);
  const personSelect = h("select", { onchange });
  const showPersonOptions = mirror(personSelect, createOption);
  const scopeSelect = h(
    "select",
    { onchange },
    createOption(["this", "This stream"]),
    createOption(["all", "All streams"]),
  );
  let previousDay = "";

  function getFilterFields() {
    const day = dayInput.value && dayInput.validity.valid ? new Date(`${dayInput.value}T00:00`) : null;
    return {
      ...(scopeSelect.value === "this" && { source: sourceId }),
      ...(personSelect.value === STRANGERS ? { named: false } : { person: personSelect.value || null }),
      ...(day && { since_s: day.getTime() / 1000, until_s: addDays(day, 1).getTime() / 1000 }),
    };
  }

  /** @param {{after: number, limit: number}} page */
  async function fetchPage(page) {
    const showsStream = scopeSelect.value === "all";
    const { visits, next } = await call("visits", { ...getFilterFields(), ...page });
    if (page.after === 0) previousDay = "";
    const rows = visits.flatMap((/** @type {Visit} */ visit) => {
      const day = formatDay(visit.start_s);
      const headings = day === previousDay ? [] : [{ day }];
      previousDay = day;
      // The end of a visit in progress is not shown, and must not cause its card to be rebuilt.
      return [...headings, { visit: { ...visit, end_s: visit.in_view ? 0 : visit.end_s }, showsStream }];
    });
    return { rows, next };
  }

  /** @param {{day?: string, visit: Visit, showsStream: boolean}} row */
  const build = ({ day, visit, showsStream }) => (day ? h("h2", {}, day) : createVisitCard(visit, showsStream));
  const empty = () => emptyState("camera", "No visits", "Somebody who comes into view is listed here.");
  const list = pagedList(
    { layout: "grid scenes visits", fetchPage, build, empty, identity: undefined, onpage: undefined },
    signal,
  );

  async function refreshList() {
    const { names } = await call("names");
    showPersonOptions([
      ["", "Everybody"],
      [STRANGERS, "Strangers"],
      ...names.map((/** @type {string} */ name) => [name, name]),
    ]);
    await list.refresh();
  }

  const filters = h(
    "div",
    { class: "filters" },
    field("Day", dayInput),
    field("Who", personSelect),
    field("Where", scopeSelect),
  );
  return {
    element: h("section", { class: "stack", "aria-label": "Visits" }, filters, list.element),
    refresh: refreshList,
  };
}
