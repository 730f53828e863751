// Describes answers, for the messages after an answer and for the history.

import { getClientName } from "../core/client.js";
import { count, number } from "../core/format.js";

/** @typedef {{name?: string | null, to?: string | null, into?: string}} AnswerNames */

/**
 * @typedef {object} HistoryEntry See docs/protocol.md.
 * @property {number} answer
 * @property {string} op
 * @property {string | null} client
 * @property {number} time_s
 * @property {"active" | "undone" | "redone" | "erased" | "final"} state
 * @property {string | null} name
 * @property {string | null} to
 * @property {number[]} tracks
 * @property {number} track_count
 * @property {string | null} undone_by
 */

/**
 * For each operation: a function that describes its effect, and the noun for it after "Undid".
 *
 * @type {Record<string, [(names: AnswerNames) => string, string?]>}
 */
const TEXT_BY_OP = {
  tag: [({ name }) => `Tagged ${name ?? "someone"}`, "the name"],
  review: [({ name }) => `Reviewed ${name ?? "someone"}`, "the review"],
  ignore: [() => "Marked as a stranger", "“stranger”"],
  skip: [() => "Skipped", "the skip"],
  reject: [({ name }) => (name ? `Not ${name}` : "Name taken off"), "“not this person”"],
  not_a_face: [() => "Hidden as not a face", "“not a face”"],
  reinstate: [() => "Restored", "the restoring"],
  same: [() => "Merged into one person", "“same person”"],
  different: [() => "Marked as different people", "“different people”"],
  rename: [({ name, to }) => (to ? `Renamed ${name} to ${to}` : "Renamed someone"), "the renaming"],
  merge: [({ name, to, into = to }) => (into ? `Merged ${name} into ${into}` : "Merged two people"), "the merge"],
  split_person: [({ name }) => `Split off as ${name ?? "someone else"}`, "the split"],
  split_track: [() => "Cut in two", "the cut"],
  add_appearance: [({ name }) => `Added an appearance of ${name ?? "someone"}`, "the added appearance"],
  enroll: [({ name }) => `Enrolled ${name ?? "someone"}`, "the enrollment"],
  unenroll: [() => "Deleted a portrait"],
  import: [({ name }) => `Read ${name ?? "a name"} from the file`],
  remove: [() => "Removed footage"],
  exclude: [() => "Erased excluded files"],
  forget: [() => "Forgot a person"],
};

/**
 * Return a phrase such as "Tagged Ada".
 *
 * @param {string} op
 * @param {AnswerNames} names
 */
export const describeAnswer = (op, names) => TEXT_BY_OP[op]?.[0](names) ?? op;

/**
 * Return a phrase such as "the name (Ada)".
 *
 * @param {string} op
 * @param {string | null} name
 */
export const describeAnswerKind = (op, name) => `${TEXT_BY_OP[op]?.[1] ?? op}${name ? ` (${name})` : ""}`;

/**
 * Return a suffix such as " by Ann", or an empty string for an anonymous client.
 *
 * @param {string | null} client
 */
export const formatAuthor = (client) => (client ? ` by ${client === getClientName() ? "you" : client}` : "");

/**
 * Return `action`, the effects in `reply`, and the earlier answers that it overrides, as sentences.
 *
 * @param {string} action
 * @param {{named: number, unnamed: number, contradicts: HistoryEntry[]}} reply
 */
export function describeOutcome(action, { named, unnamed, contradicts: [latest, ...earlier] }) {
  const effects = [named && `named ${number(named)} more`, unnamed && `took the name off ${count(unnamed, "other")}`];
  const outcome = `${[action, ...effects.filter(Boolean)].join(", and ")}.`;
  if (!latest) return outcome;
  const others = earlier.length ? `, and ${count(earlier.length, "other answer")}` : "";
  return `${outcome} This contradicts “${describeAnswer(latest.op, latest)}”${formatAuthor(latest.client)}${others}.`;
}
