// Plays a video that the daemon transcodes, by appending its segments to a Media Source as the playhead needs them.

import { request } from "../core/api.js";

const SEGMENT_TYPE = 'video/mp4; codecs="avc1.42C02A, mp4a.40.2"';
const PLAYING_BUFFER_S = 12;
const PAUSED_BUFFER_S = 3;
const RETAINED_S = 30;
const RETRY_DELAY_MS = 1000;
const MAX_ATTEMPTS = 3;

// An iPhone has only the managed variant.
/** @type {typeof MediaSource | undefined} */
const MediaSourceClass = globalThis.MediaSource ?? Reflect.get(globalThis, "ManagedMediaSource");

export const canStreamSegments = () => MediaSourceClass?.isTypeSupported(SEGMENT_TYPE) ?? false;

/**
 * Resolves to the first of the events `types`, or when `signal` aborts.
 * @param {EventTarget} target
 * @param {string[]} types
 * @param {AbortSignal} signal
 */
async function waitForEvent(target, types, signal) {
  const listeners = new AbortController();
  const options = { signal: listeners.signal };
  await new Promise((resolve) => {
    for (const type of types) target.addEventListener(type, resolve, options);
    signal.addEventListener("abort", resolve, options);
    if (signal.aborted) resolve(null);
  });
  listeners.abort();
}

/**
 * Retries, because an erasure restarts the daemon's transcoder, and the daemon itself may restart.
 * @param {string} path
 * @param {AbortSignal} signal
 */
async function fetchSegment(path, signal) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await (await request(path, { signal })).arrayBuffer();
    } catch (error) {
      if (signal.aborted || attempt === MAX_ATTEMPTS) throw error;
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
    }
  }
}

/**
 * Feeds `video` until `signal` aborts. Rejects if a segment cannot be loaded.
 * @param {HTMLVideoElement} video
 * @param {{id: number, duration_s: number}} source
 * @param {{segment_s: number, segment_count: number}} playback The reply to `playback`.
 * @param {() => number} getStartS Returns the time to load first.
 * @param {AbortSignal} signal
 */
export async function streamSegments(video, source, playback, getStartS, signal) {
  if (!MediaSourceClass) return;
  const { segment_s: segmentS, segment_count: segmentCount } = playback;
  const mediaSource = new MediaSourceClass();
  const url = URL.createObjectURL(mediaSource);
  video.disableRemotePlayback = true;
  video.src = url;
  await waitForEvent(mediaSource, ["sourceopen"], signal);
  URL.revokeObjectURL(url);
  if (signal.aborted) return;
  mediaSource.duration = source.duration_s;
  const buffer = mediaSource.addSourceBuffer(SEGMENT_TYPE);
  const waitForUpdate = () => waitForEvent(buffer, ["updateend"], signal);
  const getTimeS = () => (video.readyState ? video.currentTime : getStartS());
  /** @param {number} timeS */
  const toIndex = (timeS) => Math.min(Math.floor(timeS / segmentS), segmentCount - 1);
  /** @type {Set<number>} */
  const loadedIndices = new Set();

  function findMissingIndex() {
    const lastIndex = toIndex(getTimeS() + (video.paused ? PAUSED_BUFFER_S : PLAYING_BUFFER_S));
    for (let index = toIndex(getTimeS()); index <= lastIndex; index++) if (!loadedIndices.has(index)) return index;
    return null;
  }

  // Keeps the buffer below the browser's quota, so that the browser evicts nothing itself.
  async function evictDistantSegments() {
    for (const index of loadedIndices) {
      if (Math.abs(index * segmentS - getTimeS()) <= RETAINED_S) continue;
      loadedIndices.delete(index);
      // A removal extends to the next keyframe, which starts the next segment.
      buffer.remove(Math.max(0, (index - 0.001) * segmentS), (index + 0.99) * segmentS);
      await waitForUpdate();
    }
  }

  /** @param {number} index */
  async function loadSegment(index) {
    const superseded = new AbortController();
    const abortIfUnneeded = () => findMissingIndex() !== index && superseded.abort();
    video.addEventListener("seeking", abortIfUnneeded);
    try {
      const data = await fetchSegment(`segments/${source.id}/${index}`, AbortSignal.any([signal, superseded.signal]));
      await evictDistantSegments();
      buffer.timestampOffset = index * segmentS;
      buffer.appendBuffer(data);
      await waitForUpdate();
      loadedIndices.add(index);
      // Firefox completes a seek with a frame of the next segment if that is buffered and near, so it is repeated.
      if (video.readyState && video.paused && toIndex(video.currentTime) === index) video.currentTime = getTimeS();
    } catch (error) {
      if (!signal.aborted && !superseded.signal.aborted) throw error;
    } finally {
      video.removeEventListener("seeking", abortIfUnneeded);
    }
  }

  while (!signal.aborted) {
    const index = findMissingIndex();
    if (index !== null) {
      await loadSegment(index);
      continue;
    }
    // The browser plays the last frames only after the end is signaled. A later append reopens the source.
    if (loadedIndices.has(segmentCount - 1) && mediaSource.readyState === "open") mediaSource.endOfStream();
    await waitForEvent(video, ["seeking", "timeupdate", "play", "loadedmetadata"], signal);
  }
}
