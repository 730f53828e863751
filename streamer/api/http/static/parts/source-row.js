// A source in one line: its state, why it failed, and what can be done about it.

import { h, link } from "../core/dom.js";
import { count, getSourceTitle, percent, sentence } from "../core/format.js";
import { button, progressBar } from "./controls.js";
import { kindIcon } from "./icons.js";
import { retrySource } from "./retry.js";
import { addSource, removeSource, unwatchSource } from "./sources.js";

const STATE_WORDS = { queued: "Waiting", copy: "A copy of another file", missing: "The file is missing" };

export function stateText(source) {
  if (source.state === "indexing") return `Indexing, ${percent(source.progress)}`;
  if (source.state === "done" && source.kind === "folder") return "Not watched";
  if (source.state === "done") {
    return `${count(source.track_count, "appearance")}${source.partial ? ", partly readable" : ""}`;
  }
  return STATE_WORDS[source.state] ?? sentence(source.state);
}

export function sourceActions(source, onremoved) {
  // A stream reconnects by itself, and its address is shown without the password.
  const retriable =
    source.kind !== "stream" && (source.partial || ["failed", "missing", "removed"].includes(source.state));
  const isDirectory = source.kind === "folder";
  return [
    retriable && button("Retry", () => retrySource(source)),
    isDirectory && ["watching", "missing"].includes(source.state) && button("Stop watching", () => unwatchSource(source)),
    isDirectory && source.state === "done" && button("Watch", () => addSource(source.path)),
    source.state !== "removed" &&
      button("Remove", async () => (await removeSource(source)) && onremoved?.(), { kind: "quiet" }),
  ];
}

export const getSourceLink = ({ id, kind, path }) =>
  kind === "folder" ? link("library", { in: path }) : link("video", { id });

export function sourceRow(source, detail = stateText(source)) {
  const name = h("bdi", {}, getSourceTitle(source));
  return h(
    "div",
    { class: "row" },
    kindIcon(source.kind),
    h(
      "div",
      { class: "row-text" },
      h("strong", { title: source.path }, h("a", { href: getSourceLink(source) }, name)),
      source.error ? h("span", { class: "problem" }, sentence(source.error)) : h("span", { class: "muted" }, detail),
      source.state === "indexing" && progressBar("Indexing", source.progress),
    ),
    h("div", { class: "tools" }, sourceActions(source)),
  );
}
