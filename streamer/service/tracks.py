"""Handlers that read tracks, constraints, crops, frames and past events."""

import base64
from dataclasses import dataclass
from pathlib import Path

from streamer.errors import NotFoundError
from streamer.library import annotations, constraints, event_log, features, people, queries, sources, tracks
from streamer.library.database import Database, Transaction
from streamer.protocol import replies, requests
from streamer.service.locator import SourceLocator
from streamer.workers import jobs
from streamer.workers.job_runner import JobRunner

# A page of `export` takes no further source once it has this many tracks.
_MAX_EXPORT_PAGE_TRACKS = 5000


def _encode_base64(jpeg: bytes) -> str:
    return base64.b64encode(jpeg).decode()


def _attach_boxes(tx: Transaction, track_rows: list[replies.Track]) -> None:
    """Set the `boxes` field of each of `track_rows`."""
    boxes_per_track = features.serialize_boxes(tx, [track["id"] for track in track_rows])
    for track, boxes in zip(track_rows, boxes_per_track, strict=True):
        track["boxes"] = boxes


def _list_pair_constraints(tx: Transaction, track_ids: list[int]) -> list[replies.Constraint]:
    """Return the co-occurrences of `track_ids` and all user constraints, among visible tracks only."""
    pairs = [
        replies.Constraint(kind="non_match", tracks=list(pair), reason="seen_together")
        for pair in constraints.list_pairs_involving(tx, track_ids)
    ]
    pairs += [
        replies.Constraint(kind="match" if is_must_link else "non_match", tracks=list(pair), reason="answer")
        for pair, is_must_link in annotations.get_user_constraints(tx).items()
    ]
    visible_ids = set(tracks.filter_visible(tx, {track_id for pair in pairs for track_id in pair["tracks"]}))
    return [pair for pair in pairs if visible_ids.issuperset(pair["tracks"])]


@dataclass(frozen=True)
class TrackHandlers:
    """Handlers for `tracks`, `export`, `constraints`, `face`, `frame` and `replay`. All are read-only."""

    database: Database
    locator: SourceLocator
    job_runner: JobRunner

    def list_tracks(self, request: requests.ListTracks) -> replies.Tracks:
        """Return a page of the visible tracks that match the request's filters."""
        within = self.locator.resolve_scope(request.source) if isinstance(request.source, str) else None
        with self.database.transaction() as tx:
            page = queries.list_tracks(
                tx,
                after=request.after,
                limit=request.limit,
                least_confident_first=request.order == "least_certain",
                track_id=request.track,
                source_id=request.source if isinstance(request.source, int) else None,
                within=within,
                group_id=request.group,
                person_id=people.get_person_id(tx, request.person) if request.person else None,
            )
            if request.boxes:
                _attach_boxes(tx, page.rows)
        return {"tracks": page.rows, "next": page.next_after}

    def export_sources(self, request: requests.Export) -> replies.Export:
        """Return a page of sources, each with its cuts and with its tracks and their boxes."""
        exported: dict[int, replies.ExportedSource] = {}
        with self.database.transaction() as tx:
            page = queries.list_exportable_sources(
                tx, after=request.after, limit=request.limit, source_id=request.source
            )
            next_after, track_count = page.next_after, 0
            for source in sources.serialize_sources(tx, page.rows):
                if track_count >= _MAX_EXPORT_PAGE_TRACKS:
                    next_after = max(exported)
                    break
                track_count += source["track_count"]
                cuts_s = [] if source["kind"] == "photo" else sources.list_cuts(tx, source["id"])
                exported[source["id"]] = {**source, "cuts_s": cuts_s, "tracks": []}
            track_rows = queries.list_source_tracks(tx, exported)
            _attach_boxes(tx, track_rows)
        for track in track_rows:
            exported[track["source"]]["tracks"].append(track)
        return {"sources": list(exported.values()), "next": next_after}

    def list_constraints(self, request: requests.ListConstraints) -> replies.Constraints:
        """Return the constraints of a page of tracks."""
        with self.database.transaction() as tx:
            page = queries.list_track_ids(
                tx, after=request.after, limit=request.limit, track_id=request.track, source_id=request.source
            )
            rows = [
                replies.Constraint(kind="match", tracks=[track_id], reason="track")
                for track_id in tracks.filter_nonzero_duration(tx, page.rows)
            ]
            pairs = _list_pair_constraints(tx, page.rows)
        # Without a filter, a pair is listed only on the page of its first track, so that it appears once.
        matched_count = 2 if request.track or request.source else 1
        page_ids = set(page.rows)
        rows += [pair for pair in pairs if page_ids.intersection(pair["tracks"][:matched_count])]
        return {"constraints": rows, "next": page.next_after}

    def get_crop(self, request: requests.GetFace) -> replies.Picture:
        """Return one stored crop of a track."""
        with self.database.transaction() as tx:
            jpeg = features.find_crop(tx, request.track, request.view)
        if not jpeg:
            raise NotFoundError(f"track {request.track} has no view {request.view}")
        return {"jpeg": _encode_base64(jpeg)}

    def get_frame(self, request: requests.GetFrame) -> replies.Picture:
        """Decode the frame of a file at `time_s`, in a worker."""
        with self.database.transaction() as tx:
            source = sources.get_source(tx, request.source)
        is_available = source.state in ("done", "indexing", "queued") and source.width_px
        if not is_available or source.kind not in ("video", "photo"):
            raise NotFoundError(f"{source.path} has no frame to show: kind={source.kind}, state={source.state}")
        time_s = min(request.time_s, source.end_s)
        jpeg = self.job_runner.run_job(jobs.render_frame_jpeg, Path(source.path), source.kind, time_s, request.width_px)
        return {"jpeg": _encode_base64(jpeg)}

    def replay_events(self, request: requests.Replay) -> replies.Replay:
        """Return a page of the stored events whose `seq` is greater than `after`."""
        with self.database.transaction() as tx:
            events = event_log.list_events(tx, request.after, request.limit)
            for event in events:
                if event["topic"] == "question.opened":  # The event log stores no crops.
                    event["jpeg"] = _encode_base64(features.find_crop(tx, event["track"], 0) or b"")
            last_seq = events[-1]["seq"] if events else request.after
            return {"events": events, "next": last_seq if last_seq < event_log.get_latest_seq(tx) else None}
