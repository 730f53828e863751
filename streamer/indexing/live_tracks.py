"""Stores the tracks of live streams while they are still growing, so that their faces can be shown and answered."""

from functools import partial
from typing import NamedTuple

from streamer.indexing.ingest import Ingestor
from streamer.library import sources, track_states, tracks
from streamer.library.database import Transaction
from streamer.vision.types import Extraction, Track

# How often the boxes of a growing track are stored, and new samples of one that has a name.
STORE_INTERVAL_S = 2.0
# The stitcher discards some provisional tracks without reporting that, so the oldest entries are evicted.
MAX_ENTRY_COUNT = 10_000


class _Entry(NamedTuple):
    track_id: int
    end_s: float
    sample_times_s: list[float]


def _list_sample_times(track: Track) -> list[float]:
    return [sample.time_s for sample in track.samples]


class LiveTrackStore:
    """Maps the provisional tracks of the stream `source_id` to library tracks. The library lock guards it.

    A track that is erased while it grows is not stored again.
    """

    def __init__(self, ingestor: Ingestor, source_id: int) -> None:
        self.source_id = source_id
        self._ingestor = ingestor
        self._entries: dict[int, _Entry] = {}  # By track key.

    def find_track_id(self, track: Track) -> int | None:
        """Return the id under which the provisional `track` was stored, or None."""
        entry = self._entries.get(track.key)
        return entry.track_id if entry else None

    def is_erased(self, tx: Transaction, track: Track) -> bool:
        """Return True if the provisional `track` was stored and has been deleted since."""
        track_id = self.find_track_id(track)
        return track_id is not None and not tracks.get_predictions(tx, [track_id])

    def ensure_stored(self, tx: Transaction, track: Track) -> int:
        """Store the provisional `track` unless it was stored before, and return its id."""
        if (track_id := self.find_track_id(track)) is None:
            [track_id] = self._store_new_tracks(tx, [track])
            self._set_entry(tx, track.key, _Entry(track_id, track.end_s, _list_sample_times(track)))
        return track_id

    def refresh_track(self, tx: Transaction, track: Track) -> None:
        """Update the stored copy of the provisional `track`, if it has one and an update is due."""
        entry = self._entries.get(track.key)
        if entry is None or not (prediction := tracks.get_predictions(tx, [entry.track_id]).get(entry.track_id)):
            return
        sample_times_s = _list_sample_times(track)
        has_new_samples = sample_times_s != entry.sample_times_s
        is_due = track.end_s - entry.end_s >= STORE_INTERVAL_S
        if has_new_samples and (is_due or prediction.person_id is None):
            self._ingestor.replace_track(tx, self.source_id, entry.track_id, track)
        elif is_due:
            track_states.set_extent(tx, entry.track_id, track)
        else:
            return
        self._set_entry(tx, track.key, _Entry(entry.track_id, track.end_s, sample_times_s))

    def finish_tracks(self, tx: Transaction, final_tracks: list[Track]) -> list[int]:
        """Store `final_tracks`, and return their ids. One with a provisional version keeps its id and answers."""
        new_tracks, replaced_ids = [], []
        for track in final_tracks:
            if (track_id := self.find_track_id(track)) is None:
                new_tracks.append(track)
                continue
            if not self.is_erased(tx, track):
                self._ingestor.replace_track(tx, self.source_id, track_id, track)
                replaced_ids.append(track_id)
            self._set_entry(tx, track.key, None)
        return replaced_ids + (self._store_new_tracks(tx, new_tracks) if new_tracks else [])

    def _store_new_tracks(self, tx: Transaction, new_tracks: list[Track]) -> list[int]:
        return self._ingestor.store_extraction(tx, sources.get_source(tx, self.source_id), Extraction([], new_tracks))

    def _set_entry(self, tx: Transaction, key: int, entry: _Entry | None) -> None:
        tx.on_rollback(partial(self._replace_entry, key, self._entries.get(key)))
        self._replace_entry(key, entry)

    def _replace_entry(self, key: int, entry: _Entry | None) -> None:
        self._entries.pop(key, None)
        if entry:
            self._entries[key] = entry
        if len(self._entries) > MAX_ENTRY_COUNT:
            del self._entries[next(iter(self._entries))]
