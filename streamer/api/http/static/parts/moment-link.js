// The caption of a face tile, which links to its moment in the source.

import { h, link } from "../core/dom.js";
import { clock, fileName, joined } from "../core/format.js";
import { sourcesById } from "./sources.js";

/** @typedef {{source: number, start_s: number, person?: string | null}} TrackPosition */
/** @typedef {{file: string, kind?: string, state?: string}} SourceSummary */

/**
 * Return `tracks`, each with the file name, kind and state of its source.
 *
 * @template {TrackPosition} T
 * @param {T[]} tracks
 * @returns {Promise<(T & SourceSummary)[]>}
 */
export async function attachSources(tracks) {
  const sources = await sourcesById(tracks.map(({ source }) => source));
  return tracks.map((track) => {
    const { path = "", kind, state } = sources.get(track.source) ?? {};
    return { ...track, file: fileName(path), kind, state };
  });
}

/** @param {TrackPosition & SourceSummary} track */
const formatTime = (track) => track.kind !== "photo" && clock(track.start_s);

/** @param {TrackPosition & SourceSummary} track */
export const describeMoment = (track) => joined(track.file, formatTime(track));

/** @param {TrackPosition & SourceSummary} track */
export function createMomentLink(track) {
  const hasTime = track.kind === "video" || (track.kind === "photo" && track.start_s > 0);
  const href = link("video", { id: track.source, t: hasTime || track.kind === "stream" ? track.start_s : null });
  const note = track.state === "missing" ? "missing" : formatTime(track);
  // A stream's times are dates, which leave no room for its address.
  const content =
    track.kind === "stream"
      ? h("bdi", {}, formatTime(track))
      : [h("bdi", {}, track.file), note && h("span", { class: "muted" }, note)];
  return h("a", { href, title: joined(track.person, track.file) }, content);
}
