// Shows a source: as the file itself if the browser can play it, else transcoded by the daemon, else as stills.

import { call } from "../core/api.js";
import { fill, h, setStyle } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { throttled } from "../core/timing.js";
import { loadFrame } from "../parts/pictures.js";
import { canStreamSegments, streamSegments } from "./segment-stream.js";

const STILL_WIDTH_PX = 1280;
const UNPLAYABLE = "This browser cannot play this file, so it is shown as stills. Choose a moment on the timeline.";

/** `ontime(timeS)` is called whenever the picture changes. `overlay` covers the picture exactly. */
export function player(source, startS, overlay, ontime, signal) {
  const stage = h("div", { class: "stage", style: { "--aspect": source.width_px / source.height_px } });
  const note = h("p", { class: "muted small", role: "status" });
  const still = h("img", { alt: "The picture at this moment" });
  const fit = (width, height) => width && setStyle(stage, { "--aspect": width / height });
  let timeS = startS;
  let video = null;
  let attachment = null;

  const showStill = throttled(
    async () => {
      const wantedS = timeS;
      try {
        await loadFrame(still, source.id, wantedS, STILL_WIDTH_PX, signal);
        fit(still.naturalWidth, still.naturalHeight);
      } catch (error) {
        fill(note, sentence(error.message));
      }
      ontime(wantedS);
    },
    50,
    signal,
  );

  function useStills(error) {
    if (signal.aborted) return;
    release();
    fill(stage, still, overlay);
    fill(note, source.kind === "video" && (error ? sentence(error.message) : UNPLAYABLE));
    showStill();
  }

  function follow() {
    if (!video?.readyState) return;
    ontime((timeS = video.currentTime));
  }

  function followFrames() {
    follow();
    if (video && !video.paused) requestAnimationFrame(followFrames);
  }

  // A paused video holds one of the browser's few connections.
  function release() {
    attachment?.abort();
    video?.removeAttribute("src");
    video?.load();
    video = null;
  }

  /** Replaces the video element. `fallBack` is called if it cannot play. */
  function attachVideo(fallBack) {
    const autoplay = video?.paused === false;
    release();
    attachment = new AbortController();
    video = h("video", { controls: true, playsinline: true, preload: "metadata", autoplay });
    const listeners = {
      loadedmetadata() {
        // With only the sound playable there is no error, just no picture.
        if (!video.videoWidth) return fallBack();
        fit(video.videoWidth, video.videoHeight);
        video.currentTime = timeS;
        follow();
      },
      error: () => fallBack(),
      play: followFrames,
      seeked: follow,
    };
    for (const [type, listener] of Object.entries(listeners))
      video.addEventListener(type, listener, { signal: attachment.signal });
    fill(stage, video, overlay);
  }

  function useSegments(playback) {
    if (!canStreamSegments()) return useStills();
    attachVideo(useStills);
    streamSegments(video, source, playback, () => timeS, attachment.signal).catch(useStills);
  }

  function startPlayback(playback) {
    if (signal.aborted) return;
    if (!playback.media_type || !h("video").canPlayType(playback.media_type)) return useSegments(playback);
    attachVideo(() => useSegments(playback));
    video.src = `api/media/${source.id}`;
  }

  // Only the video element enters full screen. As a popover, the overlay is drawn above it.
  function raiseOverlayInFullScreen() {
    overlay.popover = video && document.fullscreenElement === video ? "manual" : null;
    if (overlay.popover) overlay.showPopover();
  }

  document.addEventListener("fullscreenchange", raiseOverlayInFullScreen, { signal });
  signal.addEventListener("abort", release);
  if (source.kind === "video") call("playback", { source: source.id }).then(startPlayback, useStills);
  else useStills();

  return {
    element: h("div", {}, h("div", { class: "theatre" }, stage), note),
    time: () => timeS,
    pause: () => video?.pause(),
    seek(toS) {
      timeS = Math.min(Math.max(toS, 0), source.kind === "photo" ? source.page_count - 1 : source.duration_s);
      if (still.isConnected) showStill();
      else if (video?.readyState) video.currentTime = timeS;
    },
  };
}
