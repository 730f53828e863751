// Checks names that the page remembers against the library, where they may have been renamed or forgotten.

import { call } from "../core/api.js";

/** @param {string} name */
const computeNameKey = (name) => name.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");

/**
 * Resolve to a function that returns the library's spelling of a name, or undefined if nobody has it.
 *
 * @returns {Promise<(name: string) => string | undefined>}
 */
export async function fetchNameLookup() {
  /** @type {{names: string[]}} */
  const { names } = await call("names");
  const nameByKey = new Map(names.map((name) => [computeNameKey(name), name]));
  return (name) => nameByKey.get(computeNameKey(name));
}

/**
 * Resolve to the current name of whoever had `name` before a rename or before the undo of one, or to undefined.
 *
 * @param {string} name
 */
export async function findRenamedPerson(name) {
  const [history, findName] = await Promise.all([call("history", { kind: "rename" }), fetchNameLookup()]);
  /** @type {import("./answer-text.js").HistoryEntry[]} */
  const renames = history.answers;
  const successorByKey = new Map();
  for (const { state, name: formerName, to } of renames.toReversed()) {
    if (!formerName || !to) continue;
    if (state === "active") successorByKey.set(computeNameKey(formerName), to);
    if (state === "undone") successorByKey.set(computeNameKey(to), formerName);
  }
  let candidate = name;
  while (candidate && !findName(candidate)) {
    const key = computeNameKey(candidate);
    candidate = successorByKey.get(key);
    successorByKey.delete(key); // Renames can form a cycle.
  }
  return candidate && findName(candidate);
}
