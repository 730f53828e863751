// What stands in a view's place when there is nothing to show.

import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";

function stateUnder(heading) {
  return (glyph, title, text, ...actions) =>
    h(
      "div",
      { class: "empty" },
      icon(glyph),
      h(heading, {}, title),
      h("p", {}, text),
      h("div", { class: "tools" }, actions),
    );
}

export const emptyState = stateUnder("h2");

/** For a state that is all there is to a view, and so holds its main heading. */
export const emptyView = stateUnder("h1");

export function errorState(error, retry, build = emptyState) {
  const state = build("alert", "That did not work", sentence(error.message), button("Try again", retry));
  state.setAttribute("role", "alert");
  return state;
}
