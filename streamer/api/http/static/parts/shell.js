// The navigation, and the banners above every view.

import { fill, h, isInField, mirror, onShortcut } from "../core/dom.js";
import { count, joined, number, sentence } from "../core/format.js";
import { live, on } from "../core/live.js";
import { addDialog } from "./adding.js";
import { isUndoKey, redo, undo } from "./answers.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";

const SECTIONS = [
  ["tag", "Tag", "face"],
  ["people", "People", "people"],
  ["library", "Library", "library"],
  ["search", "Search", "search"],
  ["history", "History", "history"],
  ["status", "Status", "status"],
];
const LOCKED = "This browser is no longer let in. Open the link that castlist printed when it started.";
const OFFLINE = "The daemon is not answering. This page reconnects as soon as it is back.";

const shell = document.getElementById("shell");

export const waitingFiles = ({ sources }) => (sources.queued ?? 0) + (sources.indexing ?? 0);

export function mountShell() {
  const badges = new Map(SECTIONS.map(([name]) => [name, h("span", { class: "badge" })]));
  const activity = h("a", { class: "activity", href: "#/status" });
  const entry = ([name, label, glyph]) =>
    h("a", { href: `#/${name}` }, icon(glyph), h("span", {}, label), badges.get(name));
  fill(
    shell,
    h("button", { class: "button skip", onclick: () => document.getElementById("view").focus() }, "Skip to content"),
    h("a", { class: "brand", href: "#/" }, h("img", { src: import.meta.resolve("../icon.svg"), alt: "" }), "castlist"),
    h("nav", { "aria-label": "Sections" }, SECTIONS.map(entry)),
    activity,
    h(
      "div",
      { class: "shell-tools" },
      button("Add footage", addDialog, { glyph: "plus" }),
      button("Undo", () => undo(), { kind: "quiet", glyph: "undo" }),
      button("Light or dark", switchTheme, { kind: "quiet", glyph: "theme" }),
    ),
  );
  on("status", (status) => {
    const [waiting, failed] = [waitingFiles(status), status.sources.failed];
    fill(badges.get("tag"), status.unnamed_people ? number(status.unnamed_people) : null);
    const downCount = status.streams.filter(({ state }) => state === "reconnecting").length;
    const title = joined(failed && count(failed, "failure"), downCount && `${count(downCount, "stream")} down`);
    fill(
      badges.get("status"),
      title ? h("span", { class: "problem", title }, number((failed ?? 0) + downCount)) : null,
    );
    fill(activity, waiting ? `Indexing ${count(waiting, "file")}` : null);
  });
  mountBanners();
  applyTheme();
  // The Tag view has its own undo, which waits for an answer in flight.
  onShortcut((event) => {
    if (!isUndoKey(event) || isInField(event) || document.querySelector(".view-tag")) return;
    event.preventDefault();
    if (event.shiftKey) redo();
    else undo();
  });
}

export function markCurrent(section) {
  for (const entry of shell.querySelectorAll("nav a"))
    entry.ariaCurrent = entry.hash === `#/${section}` ? "page" : null;
}

function mountBanners() {
  // A notice is truncated to one line until it is clicked, since it stays above every view.
  const banner = ([kind, text]) =>
    h(
      "details",
      { class: `banner ${kind}`, open: kind === "problem" },
      h("summary", {}, icon("alert"), h("span", {}, sentence(text))),
    );
  const show = mirror(document.getElementById("banners"), banner);
  on(["status", "connection"], () => {
    const text = { unauthorized: LOCKED, offline: OFFLINE }[live.problem?.code] ?? live.problem?.message;
    const toBanner = (notice, index) => [index === 0 && live.status.pack_fallback ? "problem" : "", notice];
    show(text ? [["problem", text]] : live.status.notices.map(toBanner));
  });
}

function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  if (localStorage.getItem("theme") === other) localStorage.removeItem("theme");
  else localStorage.setItem("theme", other);
  applyTheme();
}
