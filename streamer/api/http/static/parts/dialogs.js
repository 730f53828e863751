// Modal questions, on the browser's own <dialog>, which traps and restores focus.

import { fill, h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { button, field, iconButton } from "./controls.js";
import { nameInput } from "./name-input.js";

export function openDialog(title, ...content) {
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("h2", {}, title),
    content,
    iconButton("close", "Close", () => dialog.close()),
  );
  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", () => dialog.close(), { once: true });
  return dialog;
}

/** Runs `submit`, and stays open with the reason if that throws. Resolves to whether it went through. */
export function formDialog({ title, text, action, kind = "primary", submit }, ...fields) {
  const problem = h("p", { class: "problem", role: "alert" });
  const go = h("button", { class: `button ${kind}` }, action);
  const onsubmit = async (event) => {
    event.preventDefault();
    go.disabled = true;
    try {
      await submit?.();
      dialog.close("done");
    } catch (error) {
      fill(problem, sentence(error.message));
      go.disabled = false;
    }
  };
  const buttons = h(
    "div",
    { class: "tools end" },
    button("Cancel", () => dialog.close()),
    go,
  );
  const dialog = openDialog(
    title,
    h("form", { onsubmit }, text && h("p", { class: "muted" }, text), fields, problem, buttons),
  );
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "done")));
}

export function confirmDialog(options, ...fields) {
  return formDialog({ kind: "danger", ...options }, ...fields);
}

/** `submit` gets the name, or null if an optional one was left empty. */
export function nameDialog({ value = "", optional = false, submit, ...options }) {
  const name = nameInput({ value, required: !optional });
  const shown = formDialog({ ...options, submit: () => submit(name.value() || null) }, field("Name", name.element));
  name.input.select();
  return shown;
}
