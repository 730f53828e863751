// A field that selects a directory or a file, by its path or by the name that the Library view shows.

import { call, every, Refusal } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { fileName } from "../core/format.js";

const MAX_LISTED_PATHS = 3;
const ABSOLUTE_LOCATION_PATTERN = /^([/~]|\w+:\/\/)/;
let inputCount = 0;

/** @param {string} text */
const foldCase = (text) => text.normalize().toLowerCase();

/**
 * Return the distinct prefixes of the paths of `sources` that end with the path components `suffix`.
 *
 * @param {{path: string}[]} sources
 * @param {string} suffix
 */
function listMatchingPaths(sources, suffix) {
  const ending = foldCase(`/${suffix}`);
  const prefixes = sources.flatMap(({ path }) =>
    path.split("/").map((_, index, components) => components.slice(0, index + 1).join("/")),
  );
  return [...new Set(prefixes)].filter((prefix) => foldCase(prefix).endsWith(ending));
}

/**
 * Resolve `text` to the `source` field of a request, or to null if it is empty. Reject an unknown or ambiguous name.
 *
 * @param {string} text
 * @returns {Promise<string | null>}
 */
export async function resolveScope(text) {
  const location = text.trim().replace(/^(["'])(.*)\1$/, "$2");
  if (!location || ABSOLUTE_LOCATION_PATTERN.test(location)) return location || null;
  const suffix = location.replace(/\/+$/, "");
  // The added directories are requested separately, since the files of one of them can fill a page.
  const pages = await Promise.all([null, "folder"].map((kind) => call("sources", { contains: suffix, kind })));
  const paths = listMatchingPaths(
    pages.flatMap((page) => page.sources),
    suffix,
  );
  if (!paths.length) {
    const streams = await every("sources", "sources", { kind: "stream" });
    const stream = streams.find(({ name }) => name && foldCase(name) === foldCase(location));
    if (stream) return stream.name;
  }
  if (paths.length === 1) return paths[0];
  const message = paths.length
    ? `“${location}” is ambiguous. Give more of its path: ${paths.slice(0, MAX_LISTED_PATHS).join(" or ")}`
    : `The library has no folder or file named “${location}”.`;
  throw new Refusal({ code: "not_found", message });
}

/**
 * Create a text input that offers the library's directories. Pass its value to `resolveScope`.
 *
 * @param {object} attributes Of the input element.
 */
export function createScopeInput(attributes) {
  const options = h("datalist", { id: `scopes-${++inputCount}` });
  const input = h("input", {
    list: options.id,
    placeholder: "Anywhere",
    autocomplete: "off",
    spellcheck: "false",
    ...attributes,
  });
  every("sources", "sources", { kind: "folder" }).then((directories) => {
    const groups = Map.groupBy(directories, ({ path }) => foldCase(fileName(path)));
    const values = [...groups.values()].flatMap((group) =>
      group.map(({ path }) => (group.length === 1 ? fileName(path) : path)),
    );
    fill(
      options,
      values.map((value) => h("option", { value })),
    );
  });
  return { element: [input, options], input };
}
