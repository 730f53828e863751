// Finds moments by who is in them, or by a photo of a face. A search by names lives in the address.

import { call, Refusal } from "../core/api.js";
import { fill, h, link } from "../core/dom.js";
import { clock, count, duration, fileName, joined } from "../core/format.js";
import { keepFresh, live } from "../core/live.js";
import { acceptDrops, field, fileButton, iconButton } from "../parts/controls.js";
import { exportButton } from "../parts/exports.js";
import { nameInput } from "../parts/name-input.js";
import { pagedList } from "../parts/paged-list.js";
import { face, thumbnail } from "../parts/pictures.js";
import { createScopeInput, resolveScope } from "../parts/scope-input.js";
import { sourcesById } from "../parts/sources.js";
import { emptyState, errorState } from "../parts/states.js";
import { searchHeading } from "./reports.js";

const MODES = { all: "All of them", any: "Any of them", only: "Only them, nobody else", none: "None of them" };
const MAX_PHOTO_BYTES = 23 * 2 ** 20; // as base64 it must fit in one request
const QUICK_PICKS = 12;
// Moments often start at a cut, where a key frame makes decoding quick.
const THUMBNAIL_DELAY_S = 0.3;
const MAX_RECENT_PHOTOS = 5;
// For the Back button. They stay in memory, since a browser writes `history.state` to disk.
let recentPhotos = [];

export async function searchView(root, params, signal) {
  let people = params.getAll("person");
  let photo = recentPhotos.find(({ id }) => id === params.get("photo")) ?? null;
  let scopePath = null;
  let sourceId = params.has("source") ? Number(params.get("source")) : null;
  const sourcePath = sourceId === null ? null : (await sourcesById([sourceId])).get(sourceId)?.path;
  const name = nameInput({ "aria-label": "Person", placeholder: "Add a person", submitOnPick: true });
  const mode = h(
    "select",
    { onchange: search },
    Object.entries(MODES).map(([value, text]) => h("option", { value, selected: value === params.get("mode") }, text)),
  );
  const [since, until] = ["since", "until"].map((key) =>
    h("input", { type: "date", max: "9999-12-31", value: params.get(key), onchange: search }),
  );
  const { element: folderElement, input: folder } = createScopeInput({ value: params.get("in"), onchange: search });
  const [chips, summary, results] = [
    h("div", { class: "chips" }),
    h("div", { class: "heading" }),
    h("div", { class: "stack" }),
  ];

  const scope = () => ({
    source: sourceId ?? scopePath,
    since: since.value || null,
    until: until.value || null,
  });
  const query = () => (photo ? { photo: photo.base64, ...scope() } : { people, mode: mode.value, ...scope() });

  async function fetchPage(page) {
    if (!page.after && sourceId === null) scopePath = await resolveScope(folder.value);
    const reply = await call(photo ? "find_photo" : "find", { ...query(), ...page });
    return { ...reply, rows: reply.ranges };
  }

  const stem = () =>
    photo
      ? `Matches of ${photo.name.replace(/\.\w+$/, "")}`
      : `${mode.value === "none" ? "Without " : ""}${people.slice(0, 3).join(mode.value === "any" ? " or " : " and ")}`;
  const exporting = exportButton(() => ({ stem: stem(), ...query() }));
  const onpage = (page) =>
    fill(summary, page.total > 0 && [h("p", { role: "status" }, describe(page)), exporting]);
  const empty = () =>
    emptyState(
      "search",
      "No moments",
      photo ? "Nobody in the library looks like this face." : "Try “Any of them”, fewer people or wider dates.",
    );
  const list = pagedList({ layout: "grid scenes", fetchPage, build: momentCard, empty, onpage }, signal);

  function remove(change) {
    change();
    name.input.focus();
    search();
  }

  function showChips() {
    fill(
      chips,
      people.map((person) => chip(person, () => remove(() => (people = people.filter((other) => other !== person))))),
      photo && chip(`Photo: ${photo.name}`, () => remove(() => (photo = null))),
      sourceId !== null &&
        chip(`In ${fileName(sourcePath ?? "a removed source")}`, () => remove(() => (sourceId = null))),
    );
    mode.disabled = photo !== null;
    folder.disabled = sourceId !== null;
  }

  async function search() {
    const address = {
      person: people,
      photo: photo?.id,
      mode: mode.value,
      source: sourceId,
      in: folder.value,
      since: since.value,
      until: until.value,
    };
    if (!signal.aborted) history.replaceState(null, "", link("search", address));
    showChips();
    if (!photo && !people.length) return fill(results, invitation(addPerson, sourceId));
    results.ariaBusy = "true";
    await showResults(list.restart);
    results.ariaBusy = null;
  }

  async function showResults(load) {
    try {
      await load();
      if ((photo || people.length) && !summary.isConnected) fill(results, summary, list.element);
    } catch (error) {
      fill(results, errorState(error, search));
    }
  }

  function addPerson(person) {
    [people, photo] = [[...new Set([...people, person])], null];
    search();
  }

  async function usePhoto([file]) {
    [photo, people] = [{ id: String(Date.now()), name: file.name, base64: await asBase64(file) }, []];
    recentPhotos = [photo, ...recentPhotos].slice(0, MAX_RECENT_PHOTOS);
    search();
  }

  function onsubmit(event) {
    event.preventDefault();
    if (name.value()) addPerson(name.value());
    name.set("");
  }

  const who = h(
    "form",
    { class: "inline", role: "search", onsubmit },
    name.element,
    h("button", { class: "button primary" }, "Search"),
    fileButton("By photo", { glyph: "photo", accept: "image/*,.heic" }, usePhoto),
  );
  const filters = h(
    "div",
    { class: "filters" },
    field("On screen", mode),
    field("In folder or file", folderElement),
    field("From", since),
    field("Until", until),
  );
  fill(root, searchHeading("search"), h("div", { class: "panel stack" }, who, chips, filters), results);
  acceptDrops(root, ({ files }) => usePhoto(files));
  keepFresh(async () => people.length && showResults(list.refresh), signal);
  await search();
}

function chip(text, onremove) {
  return h("span", { class: "chip" }, h("bdi", {}, text), iconButton("close", `Remove ${text}`, onremove));
}

function invitation(addPerson, source) {
  const pick = ({ name, cover }) =>
    h("button", { class: "chip", onclick: () => addPerson(name) }, face(cover), h("bdi", {}, name));
  const picks = h("div", { class: "tools" });
  call("people", { limit: QUICK_PICKS, source }).then(({ people }) => fill(picks, people.map(pick)));
  return emptyState(
    "search",
    "Who are you looking for?",
    "Choose people, or drop a photo of a face here. The photo is not kept.",
    picks,
  );
}

function describe({ total, total_s: totalS, faces, person }) {
  return [
    h("strong", {}, count(total, "moment")),
    totalS > 0 && `, ${duration(totalS)} in all`,
    person && [
      ". This looks like ",
      h("a", { class: "accent", href: link("search", { person }) }, h("bdi", {}, person)),
    ],
    faces > 1 && `. The largest of ${faces} faces was used`,
  ];
}

function momentCard({ source, path, kind, missing, start_s: startS, end_s: endS, people, track }) {
  const timed = kind !== "photo";
  const position = { id: source, t: timed || startS ? startS : null, track: kind === "stream" ? track : null };
  const streamName = live.status.streams.find((stream) => stream.source === source)?.name;
  const end = kind === "stream" ? new Date(endS * 1000).toLocaleTimeString([], { timeStyle: "medium" }) : clock(endS);
  return h(
    "a",
    { class: "scene-card", href: link("video", position), title: path },
    thumbnail(
      kind,
      kind === "stream" ? null : source,
      Math.min(startS + THUMBNAIL_DELAY_S, (startS + endS) / 2),
      track !== null && face(track),
      timed && h("span", { class: "stamp" }, duration(endS - startS)),
    ),
    h("strong", {}, h("bdi", {}, streamName ?? fileName(path))),
    missing && h("span", { class: "muted" }, "The file is missing"),
    h("span", { class: "muted small" }, joined(timed && `${clock(startS)} – ${end}`, people.join(", "))),
  );
}

function asBase64(file) {
  if (file.size > MAX_PHOTO_BYTES)
    throw new Refusal({ message: `A photo to search by can be at most ${MAX_PHOTO_BYTES / 2 ** 20} MiB.` });
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.indexOf(",") + 1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
