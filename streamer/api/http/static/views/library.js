// All sources, newest first.

import { call } from "../core/api.js";
import { fill, h, link, mirror } from "../core/dom.js";
import { clock, fileName } from "../core/format.js";
import { keepFresh, SOURCE_TOPICS } from "../core/live.js";
import { addButton } from "../parts/adding.js";
import { acceptDrops, filterBox, heading, progressBar, tabs } from "../parts/controls.js";
import { pagedList } from "../parts/paged-list.js";
import { thumbnail } from "../parts/pictures.js";
import { getSourceLink, sourceRow, stateText } from "../parts/source-row.js";
import { emptyState } from "../parts/states.js";
import { uploadDropped } from "../parts/uploads.js";
import { createDirectoryHeader, fetchDirectory } from "./directory-header.js";

const KINDS = [
  ["All", null],
  ["Videos", "video"],
  ["Photos", "photo"],
  ["Folders", "folder"],
  ["Streams", "stream"],
];
// Far enough in to pass a fade from black.
const POSTER_SHARE = 0.1;

export async function libraryView(root, params, signal) {
  const kind = params.get("kind");
  const asRows = kind === "folder" || kind === "stream";
  const within = params.get("in");
  const header = h("div");
  const showHeader = mirror(header, createDirectoryHeader);
  let contains = null;

  async function fetchPage(page) {
    const [{ sources, next }, directory] = await Promise.all([
      call("sources", { kind, contains, within, order: "newest", ...page }),
      within && fetchDirectory(within),
    ]);
    if (directory) showHeader([directory]);
    return { rows: sources.filter(({ path }) => path !== within), next };
  }

  function empty() {
    if (contains) return emptyState("search", "No match", `No path contains “${contains}”.`);
    if (within) return emptyState("folder", `No ${kind ? `${kind}s` : "footage"} here`, "None was found in this folder.");
    return emptyState(
      "library",
      `No ${kind ? `${kind}s` : "footage"} yet`,
      "Drop files on this page, or name a folder or a stream.",
      addButton(),
    );
  }

  const look = asRows ? { layout: "rows panel", build: sourceRow } : { layout: "grid scenes", build: sourceCard };
  const list = pagedList({ ...look, fetchPage, empty }, signal);
  const filter = filterBox("Filter by path", (text) => {
    contains = text;
    list.restart();
  });
  const kinds = tabs(
    "Kind",
    KINDS.filter(([, value]) => !within || !["folder", "stream"].includes(value)).map(([label, value]) => [
      label,
      link("library", { in: within, kind: value }),
      value === kind,
    ]),
  );
  const top = within ? [header, h("div", { class: "tools" }, filter, kinds)] : heading("Library", filter, kinds);
  acceptDrops(fill(root, top, list.element), uploadDropped);
  keepFresh(list.refresh, signal, SOURCE_TOPICS);
  await list.restart();
}

function sourceCard(source) {
  const hasFrames = source.state === "done" && source.width_px !== null;
  const length =
    source.kind === "video" && source.duration_s > 0 && h("span", { class: "stamp" }, clock(source.duration_s));
  return h(
    "a",
    { class: "scene-card", href: getSourceLink(source), title: source.path },
    thumbnail(
      source.kind,
      hasFrames ? source.id : null,
      source.duration_s * POSTER_SHARE,
      length,
      source.state === "indexing" && progressBar("Indexing", source.progress),
    ),
    h("strong", {}, h("bdi", {}, fileName(source.path))),
    h("span", { class: `small ${source.error ? "problem" : "muted"}` }, stateText(source)),
  );
}
