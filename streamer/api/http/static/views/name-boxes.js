// The boxes and names over the picture. A track's boxes are fetched shortly before it comes into view.

import { call } from "../core/api.js";
import { h, mirror, setStyle } from "../core/dom.js";
import { boxStyle } from "../parts/pictures.js";

const LOOK_AHEAD_S = 3;
// Further down, a label would cover the player's controls or leave the picture.
const LOWEST_LABEL_SHARE = 0.78;

/** `hueOf(track)` colours a box, and `onpick(track)` is told of a click on one. */
export function nameBoxes(hueOf, onpick) {
  const element = h("div", { class: "overlay", "aria-hidden": "true" });
  const build = (track) =>
    h(
      "span",
      {
        class: `box ${track.person === null ? "unnamed" : ""}`,
        style: { "--hue": hueOf(track) },
        onclick: () => onpick(track),
      },
      h("bdi", { title: track.person }, track.person ?? "?"),
    );
  const show = mirror(element, build, (track) => `${track.id} ${hueOf(track)} ${track.person}`);
  const boxesByTrack = new Map();
  let redraw = () => {};

  async function fetchBoxes(id) {
    boxesByTrack.set(id, []);
    const reply = await call("tracks", { track: id, boxes: true }).catch(() => null);
    boxesByTrack.set(id, reply?.tracks[0]?.boxes ?? []);
    redraw();
  }

  function draw(tracks, inView, timeS) {
    redraw = () => draw(tracks, inView, timeS);
    for (const { id, start_s: startS, end_s: endS } of tracks) {
      if (startS <= timeS + LOOK_AHEAD_S && endS >= timeS && !boxesByTrack.has(id)) fetchBoxes(id);
    }
    const boxed = inView.filter(({ id }) => boxesByTrack.get(id)?.length);
    show(boxed);
    boxed.forEach(({ id }, index) => {
      const box = boxAt(boxesByTrack.get(id), timeS);
      setStyle(element.children[index], boxStyle(box));
      element.children[index].classList.toggle("low", box[1] + box[3] > LOWEST_LABEL_SHARE);
    });
  }

  return { element, draw };
}

/** Rows are time, left, top, width and height. Between two rows the box moves in a straight line. */
function boxAt(rows, timeS) {
  const index = rows.findIndex(([rowS]) => rowS > timeS);
  if (index <= 0) return rows.at(index).slice(1);
  const [before, after] = [rows[index - 1], rows[index]];
  const share = (timeS - before[0]) / (after[0] - before[0]);
  return before.map((value, column) => value + (after[column] - value) * share).slice(1);
}

/** Lets the user drag a box on `overlay`. Resolves to it, or to null after Escape or a mere click. */
export function drawBox(overlay, signal) {
  const box = h("span", { class: "box" });
  const sheet = h("div", { class: "overlay drawing" }, box);
  const finished = new AbortController();
  const options = { signal: AbortSignal.any([signal, finished.signal]) };
  const point = ({ clientX, clientY }) => {
    const { left, top, width, height } = sheet.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(Math.max(share, 0), 1));
  };
  const span = ([x0, y0], [x1, y1]) => [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)];
  let corner = null;
  overlay.after(sheet);
  return new Promise((resolve) => {
    const finish = (drawn) => {
      finished.abort();
      sheet.remove();
      resolve(drawn?.[2] > 0.005 && drawn[3] > 0.005 ? drawn : null);
    };
    sheet.onpointerdown = (event) => {
      corner = point(event);
      sheet.setPointerCapture(event.pointerId);
    };
    sheet.onpointermove = (event) => corner && setStyle(box, boxStyle(span(corner, point(event))));
    sheet.onpointerup = (event) => corner && finish(span(corner, point(event)));
    addEventListener("keydown", (event) => event.key === "Escape" && finish(null), options);
  });
}
