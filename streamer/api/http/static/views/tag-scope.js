// The directory or file to which the Tag view limits its questions, and the progress within it.

import { fill, h, link } from "../core/dom.js";
import { count, fileName, number } from "../core/format.js";
import { live } from "../core/live.js";
import { createClientButton } from "../parts/client-name.js";
import { button, field, linkButton, progressBar } from "../parts/controls.js";
import { formDialog } from "../parts/dialogs.js";
import { createScopeInput, resolveScope } from "../parts/scope-input.js";
import { sourcesById } from "../parts/sources.js";

/** @typedef {{source: number | string, path: string}} Scope `source` is the field of the `questions` operation. */

/**
 * Resolve to the scope in `params`, which have a `source` id or a path `in`, or to null for the whole library.
 *
 * @param {URLSearchParams} params
 * @returns {Promise<Scope | null>}
 */
export async function readScope(params) {
  if (params.has("source")) {
    const sourceId = Number(params.get("source"));
    return { source: sourceId, path: (await sourcesById([sourceId])).get(sourceId)?.path ?? "" };
  }
  const path = await resolveScope(params.get("in") ?? "");
  return path === null ? null : { source: path, path };
}

function chooseScope() {
  const { element, input } = createScopeInput({});
  const submit = async () => {
    location.hash = link("tag", { in: await resolveScope(input.value) });
  };
  const text = "Answers still name the same people everywhere.";
  return formDialog({ title: "Limit the questions", text, action: "Ask", submit }, field("In folder or file", element));
}

/** @param {Scope | null} scope */
export function createTagTools(scope) {
  return h(
    "div",
    { class: "tools tag-tools" },
    button("Limit to a folder…", chooseScope, /** @type {object} */ ({ kind: "quiet", glyph: "folder" })),
    scope && linkButton("Ask everywhere", "#/tag", { kind: "quiet" }),
    createClientButton(),
  );
}

/**
 * Fill `element` with the number of named tracks in the library, and of the people left to name in `scope`.
 *
 * @param {HTMLElement} element
 * @param {Scope | null} scope
 * @param {number} unnamedCount
 */
export function showProgress(element, scope, unnamedCount) {
  const { tracks: trackCount, named_tracks: namedCount } = /** @type {any} */ (live.status);
  const remaining = `${unnamedCount ? count(unnamedCount, "person", "people") : "Nobody new"} left to name`;
  element.hidden = !trackCount;
  fill(
    element,
    h("span", {}, h("strong", {}, number(namedCount)), ` of ${count(trackCount, "appearance")} named`),
    h("span", { class: "muted", title: scope?.path }, remaining, scope && [" in ", h("bdi", {}, fileName(scope.path))]),
    progressBar("Appearances named", namedCount / (trackCount || 1)),
  );
}
