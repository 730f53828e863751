// Faces and frames.

import { request } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { icon, kindIcon } from "./icons.js";

const NEARLY_IN_SIGHT = { rootMargin: "200px" };
// Frames are decoded on request. Taking few at a time leaves connections free for everything else.
const FRAMES_AT_ONCE = 2;
const waiting = new Map();
let loading = 0;

export function faceAddress(track, view = 0) {
  return `api/faces/${track}?view=${view}`;
}

// The browser's own lazy loading reaches screens ahead, and each face is a request.
const faceWatcher = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter(({ isIntersecting }) => isIntersecting)) {
    faceWatcher.unobserve(target);
    target.load();
  }
}, NEARLY_IN_SIGHT);

/** A square that loads the track's picture once it is scrolled to, or shows a silhouette if there is none. */
export function face(track, view = 0) {
  const element = h("span", { class: "face" });
  const silhouette = () => fill(element, icon("person"));
  if (track === null) return silhouette();
  element.load = () => fill(element, h("img", { alt: "", src: faceAddress(track, view), onerror: silhouette }));
  faceWatcher.observe(element);
  return element;
}

/** Puts a moment of a source into `image`. */
export async function loadFrame(image, source, timeS, widthPx, signal) {
  const response = await request(`frames/${source}?time_s=${timeS}&width_px=${widthPx}`, { signal });
  const address = URL.createObjectURL(await response.blob());
  image.src = address;
  await image.decode().catch(() => {}); // a newer frame has taken its place
  URL.revokeObjectURL(address);
}

const frameWatcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) waiting.set(target, target.load);
    else waiting.delete(target);
  }
  loadWaiting();
}, NEARLY_IN_SIGHT);

function loadWaiting() {
  for (const [element, load] of waiting) {
    if (loading >= FRAMES_AT_ONCE) return;
    waiting.delete(element);
    frameWatcher.unobserve(element);
    loading += 1;
    load().finally(() => {
      loading -= 1;
      loadWaiting();
    });
  }
}

addEventListener("hashchange", () => {
  faceWatcher.disconnect();
  frameWatcher.disconnect();
  waiting.clear();
});

/** A frame that loads once it is scrolled to. With no `source`, or if it cannot be read, it shows its kind's icon. */
export function thumbnail(kind, source, timeS, ...overlays) {
  const image = h("img", { alt: "" });
  const glyph = kindIcon(kind);
  const element = h("span", { class: "thumbnail" }, glyph, overlays);
  element.load = () =>
    loadFrame(image, source, timeS, 480).then(
      () => glyph.replaceWith(image),
      () => {},
    );
  if (source !== null) frameWatcher.observe(element);
  return element;
}

/** Style that places an element over a box: left, top, width and height as shares of the picture. */
export function boxStyle([left, top, width, height]) {
  return { left: `${left * 100}%`, top: `${top * 100}%`, width: `${width * 100}%`, height: `${height * 100}%` };
}
