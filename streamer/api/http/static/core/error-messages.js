// Rewrites the daemon's error messages, which name protocol fields, in the terms that the page shows.

import { clock } from "./format.js";

/** @type {Record<string, string>} */
const LABEL_BY_FIELD = {
  box: "the box",
  client: "your name",
  contains: "the filter",
  end_s: "the end",
  into: "the name",
  people: "the name",
  person: "the name",
  since: "the first date",
  source: "the folder or file",
  start_s: "the start",
  time_s: "the time",
  to: "the name",
  track: "the appearance",
  tracks: "the selection",
  until: "the last date",
  within: "the folder",
};

/** @param {string} field */
const getFieldLabel = (field) =>
  Object.hasOwn(LABEL_BY_FIELD, field) ? LABEL_BY_FIELD[field] : `the ${field.replaceAll("_", " ")}`;

/**
 * @param {string} field
 * @param {string} reason The text after `field: `.
 */
function formatValidationError(field, reason) {
  const predicate = reason.match(/^(?:Input should|String should|List should|must) (.*)/)?.[1];
  if (!predicate) return /^[A-Z]/.test(reason) ? `${getFieldLabel(field)} is not valid` : reason;
  const wording = predicate
    .replace("less than or equal to", "at most")
    .replace("greater than or equal to", "at least")
    .replace(/ after validation.*/, "");
  return `${getFieldLabel(field)} must ${wording}`;
}

/**
 * Return the message of a daemon error for display.
 *
 * @param {{code?: string, message: string}} error
 */
export function formatErrorMessage({ code, message }) {
  if (code === "conflict") return message.replace("give its id from history", "choose it in History");
  if (code !== "bad_request") return message;
  const [, field, reason] = message.match(/^([a-z_]+): (.*)/s) ?? [];
  return (field ? formatValidationError(field, reason) : message)
    .replace(/(?<=^| )(start_s|end_s|time_s)=(\d+(?:\.\d+)?)/g, (_, timeField, seconds) => {
      const fraction = Number(seconds).toFixed(2).slice(-3);
      return `${getFieldLabel(timeField)} (${clock(Number(seconds))}${fraction === ".00" ? "" : fraction})`;
    })
    .replace(/(?<=^| )(box|tracks)=\[.*?\]/g, (_, listField) => getFieldLabel(listField))
    .replace(/(?<=^| )(name|into|source|kind)=/g, "")
    .replace(/(?<= inside )track \d+/, "the appearance");
}
