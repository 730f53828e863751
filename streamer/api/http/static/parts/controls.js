// Small controls that many views share.

import { h } from "../core/dom.js";
import { icon } from "./icons.js";

/** `kind` is "primary", "danger" or "quiet"; `key` is a shortcut to show. */
export function button(label, onclick, { kind = "", glyph, key, disabled } = {}) {
  return h(
    "button",
    { type: "button", class: `button ${kind}`, onclick, disabled },
    glyph && icon(glyph),
    h("span", {}, label),
    key && h("kbd", { "aria-hidden": "true" }, key),
  );
}

export function linkButton(label, href, { kind = "", glyph } = {}) {
  return h("a", { class: `button ${kind}`, href }, glyph && icon(glyph), h("span", {}, label));
}

export function iconButton(glyph, label, onclick) {
  return h(
    "button",
    { type: "button", class: "button quiet round", "aria-label": label, title: label, onclick },
    icon(glyph),
  );
}

export function field(label, control) {
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/** Links to sibling views, from `[label, href, isCurrent]`. */
export function tabs(label, entries) {
  const tab = ([text, href, current]) => h("a", { href, "aria-current": current && "page" }, text);
  return h("nav", { class: "tabs", "aria-label": label }, entries.map(tab));
}

export function filterBox(label, onchange) {
  const oninput = (event) => onchange(event.target.value.trim() || null);
  return h("input", {
    type: "search",
    class: "filter",
    placeholder: label,
    "aria-label": label,
    maxlength: 200,
    oninput,
  });
}

export function heading(title, ...tools) {
  return h("div", { class: "heading" }, h("h1", {}, title), h("div", { class: "tools" }, tools));
}

export function progressBar(label, share) {
  return h("progress", { "aria-label": label, max: 1, value: share });
}

/** A button that opens the file chooser. */
export function fileButton(label, { accept, multiple, ...look }, onfiles) {
  const onchange = () => {
    onfiles([...input.files]);
    input.value = "";
  };
  const input = h("input", { type: "file", hidden: true, accept, multiple, onchange });
  return [button(label, () => input.click(), look), input];
}

/** Lets files be dropped on `element`. */
export function acceptDrops(element, ontransfer) {
  const mark = (over) => element.classList.toggle("dropping", over);
  element.addEventListener("dragover", (event) => mark(event.dataTransfer.types.includes("Files")));
  element.addEventListener("dragleave", () => mark(false));
  element.addEventListener("drop", (event) => {
    mark(false);
    event.preventDefault();
    if (event.dataTransfer.files.length) ontransfer(event.dataTransfer);
  });
  return element;
}
