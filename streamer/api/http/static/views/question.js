// The pictures of one question: the face, other views of it, and the moment it comes from.

import { h, link, setStyle } from "../core/dom.js";
import { clock, fileName, joined } from "../core/format.js";
import { boxStyle, face, faceAddress, loadFrame } from "../parts/pictures.js";

const MAX_VIEWS = 5;

export function portrait(question) {
  const large = h("img", {
    class: "portrait",
    alt: "The face to name",
    src: `data:image/jpeg;base64,${question.jpeg}`,
  });
  const view = (_, index) => {
    const onclick = () => (large.src = faceAddress(question.track, index));
    return h("button", { type: "button", "aria-label": `View ${index + 1}`, onclick }, face(question.track, index));
  };
  const views = question.views > 1 && Array.from({ length: Math.min(question.views, MAX_VIEWS) }, view);
  return [large, views && h("div", { class: "views" }, views)];
}

export function moment(question, signal) {
  const image = h("img", { alt: "" });
  const picture = h(
    "span",
    { class: "framed", hidden: true },
    image,
    h("span", { class: "box", style: boxStyle(question.box) }),
  );
  const caption = h(
    "span",
    { class: "stamp" },
    joined(fileName(question.path), question.time_s > 0 && clock(question.time_s)),
  );
  const href = link("video", { id: question.source, t: question.time_s });
  const scene = h("a", { class: "scene", href, title: question.path }, picture, caption);
  const reveal = () => {
    setStyle(picture, { "--aspect": image.naturalWidth / image.naturalHeight });
    picture.hidden = false;
  };
  // A stream keeps no frames, and a drive may be unplugged. The question stands without its moment.
  const excuse = () => scene.append(h("span", { class: "muted" }, "The whole picture is not available."));
  loadFrame(image, question.source, question.time_s, 960, signal).then(reveal, excuse);
  return scene;
}

export function nameCaption({ caption }) {
  if (!caption) return null;
  return h(
    "a",
    { class: "name-caption", href: link("video", { id: caption.source, t: caption.time_s }) },
    h("img", { alt: "", src: `data:image/jpeg;base64,${caption.jpeg}` }),
    h("span", { class: "muted" }, `Caption on screen: ${caption.text}`),
  );
}
