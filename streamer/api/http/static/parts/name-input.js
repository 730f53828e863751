// A field that completes known names. Enter takes what is typed, so "Ann" never turns into "Anna" unasked.

import { call } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { on } from "../core/live.js";

const MAX_OPTIONS = 6;
let known = null;
let fields = 0;

on(["answered", "stale", "reconnected"], () => (known = null));

const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

async function matches(text) {
  known ??= call("names").then(({ names }) => names.map((name) => ({ name, folded: fold(name) })));
  const names = await known.catch(() => []);
  const wanted = fold(text);
  const rank = ({ folded }) =>
    [folded === wanted, folded.startsWith(wanted), folded.includes(` ${wanted}`), true].indexOf(true);
  return names
    .filter(({ folded }) => folded.includes(wanted))
    .sort((a, b) => rank(a) - rank(b))
    .slice(0, MAX_OPTIONS)
    .map(({ name }) => name);
}

/** Belongs in a form. `submitOnPick` sends that form when an option is clicked. */
export function nameInput({ submitOnPick = false, ...attributes } = {}) {
  const id = `names-${++fields}`;
  const list = h("ul", { id, role: "listbox", "aria-label": "Known names", hidden: true });
  const input = h("input", {
    role: "combobox",
    "aria-autocomplete": "list",
    "aria-controls": id,
    "aria-expanded": "false",
    autocomplete: "off",
    spellcheck: "false",
    dir: "auto",
    maxlength: 200,
    oninput: suggest,
    onkeydown: steer,
    // In a dialog the list takes up room, and closing it would move a button from under the pointer.
    onblur: () => input.closest("dialog") || show([]),
    ...attributes,
  });
  const value = () => input.value.trim();
  let options = [];
  let active = -1;

  async function suggest() {
    const typed = value();
    const names = typed ? await matches(typed) : [];
    if (typed === value() && document.activeElement === input) show(names);
  }

  function show(names, index = -1) {
    [options, active] = [names, index];
    fill(list, names.map(option));
    list.hidden = !names.length;
    input.setAttribute("aria-expanded", String(!list.hidden));
    input.setAttribute("aria-activedescendant", index < 0 ? "" : `${id}-${index}`);
  }

  function option(name, index) {
    const onclick = (event) => {
      event.preventDefault();
      set(name);
      if (submitOnPick) input.form.requestSubmit();
    };
    const keepFocus = (event) => event.preventDefault();
    return h(
      "li",
      {
        id: `${id}-${index}`,
        role: "option",
        "aria-selected": String(index === active),
        onmousedown: keepFocus,
        onclick,
      },
      h("bdi", {}, name),
      index === 0 && active < 0 && h("kbd", { "aria-hidden": "true" }, "↓"),
    );
  }

  function set(name) {
    input.value = name;
    show([]);
  }

  function steer(event) {
    if (!options.length || event.isComposing) return;
    if (event.key === "Enter") return set(options[active] ?? input.value);
    if (event.key === "ArrowDown") show(options, (active + 1) % options.length);
    else if (event.key === "ArrowUp") show(options, Math.max(active - 1, -1));
    else if (event.key === "Escape") show([]);
    else return;
    event.preventDefault();
  }

  return { element: h("div", { class: "combobox" }, input, list), input, value, set };
}
