// The page selector of a multi-page photo.

import { h } from "../core/dom.js";

/**
 * Returns a labeled number input. The time of a page is its zero-based index.
 *
 * @param {number} pageCount
 * @param {{ time: () => number, seek: (timeS: number) => void }} playback
 */
export function pageInput(pageCount, playback) {
  const input = h("input", { type: "number", min: 1, max: pageCount, value: playback.time() + 1 });
  input.addEventListener("input", () => {
    if (input.value && input.validity.valid) playback.seek(input.valueAsNumber - 1);
  });
  return h("label", { style: { width: "10em" } }, `Page (1 to ${pageCount})`, input);
}
