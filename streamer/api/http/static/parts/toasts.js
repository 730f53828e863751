// Brief messages. A new one replaces the one before, so an Undo always belongs to the latest answer.

import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { iconButton } from "./controls.js";

const SHOWN_MS = 8000;
const tray = document.getElementById("toasts");
let current = null;

export function toast(text, { action, kind = "", lasting = false } = {}) {
  const dismiss = () => element.remove();
  const element = h(
    "div",
    { class: `toast ${kind}` },
    h("p", {}, text),
    action,
    iconButton("close", "Dismiss", dismiss),
  );
  const expire = () => (element.matches(":hover, :focus-within") ? setTimeout(expire, SHOWN_MS) : dismiss());
  dismissToast();
  tray.append((current = element));
  if (!lasting) setTimeout(expire, SHOWN_MS);
  return element;
}

export function dismissToast() {
  current?.remove();
}

export function complain(error) {
  toast(sentence(error.message), { kind: "problem" });
}

/** Keeps an element of the caller's among the messages. */
export function pin(element) {
  tray.prepend(element);
}
