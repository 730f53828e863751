// The latest frame of a stream, with a labeled box around each face.

import { call } from "../core/api.js";
import { fill, h, setStyle } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { boxStyle } from "../parts/pictures.js";

const POLL_INTERVAL_MS = 500;
const RETRY_INTERVAL_MS = 2000;
// The label of a box that ends below this fraction of the frame is drawn inside it.
const MAX_LABEL_TOP = 0.9;

/** @param {{person: string | null, box: [number, number, number, number]}} face */
function createNameBox({ person, box }) {
  const classNames = ["box", person === null && "unnamed", box[1] + box[3] > MAX_LABEL_TOP && "low"];
  const attributes = { class: classNames.filter(Boolean).join(" "), style: boxStyle(box) };
  return h("div", attributes, h("bdi", {}, person ?? "Stranger"));
}

/**
 * Return an element that polls the stream `sourceId` while the page is visible, until `signal` aborts.
 *
 * @param {number} sourceId
 * @param {AbortSignal} signal
 */
export function createLiveFrame(sourceId, signal) {
  const image = h("img", { alt: "The latest frame" });
  const overlay = h("div", { class: "overlay" });
  const notice = h("p", { class: "live-notice" }, "Waiting for a frame…");
  const stage = h("div", { class: "stage", style: { "--aspect": 16 / 9 } }, image, overlay, notice);

  async function showLatestFrame() {
    const { jpeg, faces } = await call("live_frame", { source: sourceId });
    image.src = `data:image/jpeg;base64,${jpeg}`;
    await image.decode();
    setStyle(stage, { "--aspect": image.naturalWidth / image.naturalHeight });
    fill(overlay, faces.map(createNameBox));
    notice.hidden = true;
  }

  async function pollFrames() {
    if (signal.aborted) return;
    let delayMs = POLL_INTERVAL_MS;
    try {
      if (!document.hidden) await showLatestFrame();
    } catch (error) {
      const { code, message } = /** @type {{code?: string, message: string}} */ (error);
      fill(overlay);
      fill(notice, code === "unavailable" ? "The stream delivers no frames." : sentence(message)).hidden = false;
      delayMs = RETRY_INTERVAL_MS;
    }
    setTimeout(pollFrames, delayMs);
  }

  pollFrames();
  return h("div", { class: "theatre" }, stage);
}
