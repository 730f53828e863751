// The heading of the Library view for one directory.

import { call } from "../core/api.js";
import { h, link } from "../core/dom.js";
import { fileName, joined } from "../core/format.js";
import { heading, linkButton } from "../parts/controls.js";
import { exportButton } from "../parts/exports.js";
import { sourceActions, stateText } from "../parts/source-row.js";

/** @typedef {{path: string, state?: string}} Directory It has a `state` only if it was added as a source. */

/**
 * @param {string} path
 * @returns {Promise<Directory>}
 */
export async function fetchDirectory(path) {
  /** @type {{sources: Directory[]}} */
  const { sources } = await call("sources", { within: path, kind: "folder" });
  return sources.find((source) => source.path === path) ?? { path };
}

/** @param {Directory} directory */
export function createDirectoryHeader(directory) {
  const { path, state } = directory;
  return h(
    "div",
    {},
    heading(
      h("bdi", {}, fileName(path)),
      linkButton("Name people", link("tag", { in: path }), /** @type {object} */ ({ glyph: "face" })),
      linkButton("Search in it", link("search", { in: path }), /** @type {object} */ ({ glyph: "search" })),
      exportButton(() => ({ stem: fileName(path), source: path })),
      state && sourceActions(directory, () => location.replace("#/library")),
    ),
    h("p", { class: "muted small" }, joined(state && stateText(directory), path)),
  );
}
