// One source: its picture with name boxes, who is in view, and a timeline.

import { every } from "../core/api.js";
import { fill, h, link, mirror, personLink } from "../core/dom.js";
import { clock, fileName, getSourceTitle, joined, sentence } from "../core/format.js";
import { keepFresh, on, SOURCE_TOPICS } from "../core/live.js";
import { appearanceGrid } from "../parts/appearances.js";
import { button, heading, linkButton } from "../parts/controls.js";
import { exportButton } from "../parts/exports.js";
import { createRedactionButton } from "../parts/face-redaction.js";
import { selection } from "../parts/selection.js";
import { sourceActions, stateText } from "../parts/source-row.js";
import { sourcesById } from "../parts/sources.js";
import { emptyState, emptyView } from "../parts/states.js";
import { addAppearance } from "./add-appearance.js";
import { nameBoxes } from "./name-boxes.js";
import { pageInput } from "./page-input.js";
import { player } from "./player.js";
import { createRenameButton, showStream } from "./stream.js";
import { laneKey, lanesOf, timeline } from "./timeline.js";

// A seek lands on a frame, which may start just before the track does.
const FRAME_SLACK_S = 0.002;

export async function videoView(root, params, signal) {
  const id = Number(params.get("id"));
  const source = (await sourcesById([id])).get(id);
  if (!source)
    return fill(
      root,
      emptyView("library", "No such source", "It may have been removed.", linkButton("Open the library", "#/library")),
    );
  const hasPicture = ({ kind, state, width_px: widthPx }) =>
    kind !== "stream" && ["indexing", "done"].includes(state) && widthPx !== null;
  const header = h("div");
  const showHeader = mirror(header, sourceHeader);
  const update = ({ source: changed }) => {
    if (changed.id !== id) return;
    if (hasPicture(changed) !== hasPicture(source)) dispatchEvent(new HashChangeEvent("hashchange"));
    else showHeader([changed]);
  };
  showHeader([source]);
  on(SOURCE_TOPICS, update, signal);
  root.append(header);
  if (source.kind === "stream")
    return showStream(root, id, params, () => showFacesOnly(root, source, signal), signal);
  await (hasPicture(source)
    ? showPicture(root, source, Number(params.get("t")) || 0, signal)
    : showFacesOnly(root, source, signal));
}

function sourceHeader(source) {
  const facts = joined(
    stateText(source),
    source.kind === "video" && source.duration_s > 0 && clock(source.duration_s),
    source.captured_at?.slice(0, 10),
    (source.kind !== "stream" || source.name) && source.path,
  );
  const tools = source.track_count > 0 && [
    linkButton("Name people", link("tag", { source: source.id }), { glyph: "face" }),
    linkButton("Search in it", link("search", { source: source.id }), { glyph: "search" }),
    exportButton(() => ({
      stem: fileName(source.path).replace(/\.\w+$/, ""),
      isVideo: source.kind === "video",
      source: source.id,
    })),
  ];
  return h(
    "div",
    {},
    heading(
      h("bdi", {}, getSourceTitle(source)),
      source.kind === "stream" && createRenameButton(source),
      tools,
      source.state === "done" && ["video", "photo"].includes(source.kind) && createRedactionButton(source),
      sourceActions(source, () => location.replace("#/library")),
    ),
    h("p", { class: "muted small" }, facts),
    source.error && h("p", { class: "problem" }, sentence(source.error)),
  );
}

async function showFacesOnly(root, source, signal) {
  const why = source.error ? "Nothing could be read from this source." : "Faces appear here as they are found.";
  const empty = () =>
    source.state === "copy"
      ? emptyState(
          "library",
          "Read only once",
          "Its faces are listed under the other file with the same content.",
          linkButton("Open the original", link("video", { id: source.original }), { kind: "primary" }),
        )
      : emptyState("face", "No faces", why);
  const note = source.kind === "stream" ? "Every face that was seen." : "There is no picture to play, but the faces that were seen are kept.";
  const grid = appearanceGrid({ filter: () => ({ source: source.id }), note, empty }, signal);
  root.append(grid.element);
  keepFresh(grid.refresh, signal);
  await grid.refresh();
}

async function showPicture(root, source, startS, signal) {
  const isVideo = source.kind === "video";
  const tiles = h("ul", { class: "grid faces" });
  const nobody = h("p", { class: "muted" }, "Nobody at this moment.");
  const picks = selection(tiles, (tracks, apply) => isVideo && tracks.length === 1 && cutButton(tracks[0], apply));
  const showTiles = mirror(tiles, (track) => {
    const name = track.label;
    return h(
      "li",
      {},
      picks.tile(track, name, h("a", { href: personLink(track.person, track.id), title: name }, h("bdi", {}, name))),
    );
  });
  const boxes = nameBoxes(
    (track) => hues.get(laneKey(track)),
    (track) => {
      playback.pause();
      picks.choose([track.id]);
    },
  );
  const playback = player(source, startS, boxes.element, draw, signal);
  const lanes = isVideo ? timeline(source.duration_s, playback) : null;
  const pager = source.page_count > 1 && pageInput(source.page_count, playback);
  let tracks = [];
  let inView = [];
  let hues = new Map();

  function cutButton(track, apply) {
    return button("Cut here", () => apply("split_track", { track: track.id, time_s: playback.time() }));
  }

  function draw(timeS) {
    const now = tracks.filter(
      (track) =>
        isVideo
          ? track.start_s <= timeS + FRAME_SLACK_S && timeS + FRAME_SLACK_S < track.end_s
          : source.page_count === 1 || track.start_s === timeS,
    );
    if (now.length !== inView.length || now.some((track, index) => track !== inView[index])) {
      showTiles((inView = now));
      picks.show(inView);
    }
    nobody.hidden = inView.length > 0;
    boxes.draw(tracks, inView, timeS);
    lanes?.mark(timeS);
  }

  async function refresh() {
    const [rows, groups] = await Promise.all([
      every("tracks", "tracks", { source: source.id }),
      every("people", "people", { source: source.id, unnamed: true }),
    ]);
    const strangerGroups = new Set(groups.filter(({ stranger }) => stranger).map(({ group }) => group));
    tracks = rows.map((row) => ({ ...row, label: row.person ?? (strangerGroups.has(row.group) ? "Stranger" : "Unnamed") }));
    const people = lanesOf(tracks);
    hues = new Map(people.map(({ key, hue }) => [key, hue]));
    lanes?.show(people);
    draw(playback.time());
  }

  tiles.addEventListener("click", playback.pause);
  const add = button("Add someone…", () => addAppearance(source, playback, boxes.element, signal), {
    kind: "quiet",
    glyph: "plus",
  });
  const aside = h(
    "section",
    { class: "in-view panel", "aria-label": "In view" },
    h("h2", {}, "In view"),
    tiles,
    nobody,
    add,
  );
  root.append(h("div", { class: "watching" }, playback.element, aside, lanes?.element, pager), picks.bar);
  keepFresh(refresh, signal);
  await refresh();
}
