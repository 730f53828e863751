"""Groups the files of one capture into a moment, and finds the tracks that repeat a face of another of its files.

Only one track of such a face reaches the learner, where more would count as independent evidence. The others are
duplicates, and inherit its prediction.
"""

from collections import defaultdict
from itertools import combinations, groupby
from typing import NamedTuple

import numpy as np

from models.arrays import Floats
from streamer.library import captures, features, moments, sources
from streamer.library.database import Transaction
from streamer.library.moments import OTHER_ANNOTATIONS, MomentTrack
from streamer.library.sources import SourceRow
from streamer.media.dates import DateOrigin, is_same_instant
from streamer.media.file_names import has_camera_name, has_version_suffix, is_edited_name, is_raw_name
from streamer.recognition.calibration import ActivePack

# The movie of a Live Photo or a motion photo lasts about 3 s.
MAX_MOVIE_DURATION_S = 6.0
# The tags of two files of one capture differ by at most this, plus the duration of a movie.
MAX_TIME_DIFFERENCE_S = 2.0
# Two encodings of one picture of a face have at least this cosine. Two pictures of one person rarely do.
MIN_SAME_PICTURE_COSINE = 0.85
# Within a moment, a face in a photo and a face in another file with at least this LLR are one person.
MIN_SAME_PERSON_LLR = 6.0


class MomentChanges(NamedTuple):
    """The tracks that became or ceased to be duplicates, and the originals of all regrouped duplicates."""

    toggled_ids: list[int]
    original_ids: set[int]


class _File(NamedTuple):
    """A file that may belong to a moment. `vectors` (n, d) and `noise` (n,) are the face features of its `tracks`."""

    source: SourceRow
    keys: set[bytes]
    content_identifier: str | None
    exposure_key: str | None
    embedded_date: str | None
    tracks: list[MomentTrack]
    vectors: Floats
    noise: Floats

    @property
    def rank(self) -> tuple[bool, bool, bool, bool, int, int, str]:
        """The sort key that puts the file first that a user would open: the camera's finished still."""
        path = self.source.path
        is_secondary = self.source.kind != "photo", is_raw_name(path), is_edited_name(path), has_version_suffix(path)
        # An unmarked copy is usually smaller than its original, or has a longer name.
        pixel_count = (self.source.width_px or 0) * (self.source.height_px or 0)
        return *is_secondary, -pixel_count, len(path), path


def _load_file(tx: Transaction, source: SourceRow) -> _File | None:
    if (capture := captures.find_capture(tx, source.id)) is None:
        return None
    dates = sorted(
        (date for date in capture.tags.dates if date.origin is not DateOrigin.MODIFICATION),
        key=lambda date: date.origin,
    )
    tracks_by_id = {track.id: track for track in moments.list_tracks(tx, [source.id])}
    track_ids, vectors, noise = features.get_features(tx, features.FACE, list(tracks_by_id))
    return _File(
        source=source,
        keys=moments.get_keys(tx, source.id),
        content_identifier=capture.tags.content_identifier,
        exposure_key=capture.tags.exposure_key,
        embedded_date=dates[0].text if dates else None,
        tracks=[tracks_by_id[track_id] for track_id in track_ids.tolist()],
        vectors=vectors,
        noise=noise,
    )


def _has_same_picture(first: _File, second: _File) -> bool:
    return bool(first.tracks and second.tracks and (first.vectors @ second.vectors.T).max() >= MIN_SAME_PICTURE_COSINE)


def _is_same_moment(first: _File, second: _File) -> bool:
    """Return True if two files show one capture. A common stem alone is no evidence: cameras reuse their numbers."""
    if not (shared_keys := first.keys & second.keys):
        return False
    if first.content_identifier and second.content_identifier:
        return first.content_identifier == second.content_identifier
    if first.exposure_key and shared_keys == {moments.hash_key(first.exposure_key)}:
        return _has_same_picture(first, second)  # Two cameras of one model may fire within one second.
    movie_durations_s = [file.source.duration_s for file in (first, second) if file.source.kind == "video"]
    is_still_and_movie = len(movie_durations_s) == 1
    is_live_photo = is_still_and_movie and bool(first.content_identifier or second.content_identifier)
    # A user may give one name to a photo and a separate clip of the same scene. A camera does not.
    is_candidate_movie = is_live_photo or has_camera_name(first.source.path)
    if is_still_and_movie and (movie_durations_s[0] > MAX_MOVIE_DURATION_S or not is_candidate_movie):
        return False
    is_edit = not is_still_and_movie and (is_edited_name(first.source.path) or is_edited_name(second.source.path))
    if first.embedded_date and second.embedded_date:
        tolerance_s = MAX_TIME_DIFFERENCE_S + (movie_durations_s[0] if is_still_and_movie else 0)
        if is_same_instant(first.embedded_date, second.embedded_date, tolerance_s):
            # Only the faces distinguish a converted video from another camera's recording.
            return len(movie_durations_s) < 2 or is_edit or _has_same_picture(first, second)
        return is_edit and _has_same_picture(first, second)  # An editor may replace the date.
    return is_edit or is_live_photo or _has_same_picture(first, second)


def _group_files(files: list[_File]) -> list[list[_File]]:
    """Partition `files` into moments, each ordered by rank."""
    groups = {file.source.id: [file] for file in files}
    for first, second in combinations(files, 2):
        first_group, second_group = groups[first.source.id], groups[second.source.id]
        if first_group is not second_group and _is_same_moment(first, second):
            first_group += second_group
            groups |= {file.source.id: first_group for file in second_group}
    return [
        sorted(group, key=lambda file: file.rank) for group in {id(group): group for group in groups.values()}.values()
    ]


def _find_duplicates(tx: Transaction, pack: ActivePack, moment: list[_File]) -> dict[int, int]:
    """Return the original of each duplicate track of `moment`. An annotated track is preferred as the original."""
    files = [file for file in moment if file.tracks]
    if len(files) < 2:
        return {}
    space = pack.get_calibration(tx).space
    tracks = [track for file in files for track in file.tracks]
    vectors, noise = np.concatenate([file.vectors for file in files]), np.concatenate([file.noise for file in files])
    source_ids = np.array([track.source_id for track in tracks])
    is_photo = np.array([file.source.kind == "photo" for file in files for _ in file.tracks])
    is_original = np.zeros(len(tracks), bool)
    original_ids: dict[int, int] = {}
    rows_by_priority = sorted(range(len(tracks)), key=lambda row: tracks[row].label is None)
    for (source_id, _), batch in groupby(rows_by_priority, lambda row: (source_ids[row], tracks[row].label is None)):
        rows, candidates = list(batch), np.flatnonzero(is_original & (source_ids != source_id))
        matches = []
        for row in rows if len(candidates) else []:
            cosines = vectors[candidates] @ vectors[row]
            best_row = int(candidates[cosines.argmax()])
            llr = space.compute_llr(vectors[row], float(noise[row]), vectors[[best_row]], noise[[best_row]])[0]
            is_same_person = (is_photo[row] or is_photo[best_row]) and llr >= MIN_SAME_PERSON_LLR
            if is_same_person or cosines.max() >= MIN_SAME_PICTURE_COSINE:
                matches.append((-float(cosines.max()), tracks[row], tracks[best_row]))
        original_ids |= _select_matches([(track, original) for _, track, original in sorted(matches)])
        is_original[rows] = [tracks[row].id not in original_ids for row in rows]
    return original_ids


def _select_matches(matches: list[tuple[MomentTrack, MomentTrack]]) -> dict[int, int]:
    """Of the (track, original) pairs of one file, best first, return the ids of those that nothing contradicts."""
    duplicates_by_original: defaultdict[int, list[MomentTrack]] = defaultdict(list)
    for track, original in matches:
        duplicates = duplicates_by_original[original.id]
        has_own_answer = track.label == OTHER_ANNOTATIONS or track.label not in (None, original.label)
        # Two faces that are on screen together are two people.
        is_concurrent = any(other.start_s <= track.end_s and track.start_s <= other.end_s for other in duplicates)
        if not has_own_answer and not is_concurrent:
            duplicates.append(track)
    return {track.id: original_id for original_id, tracks in duplicates_by_original.items() for track in tracks}


def update_moments(tx: Transaction, pack: ActivePack) -> MomentChanges:
    """Regroup the files whose moments are stale. The result does not depend on the order in which they were stored."""
    changes, stale_ids = MomentChanges([], set()), set(moments.take_stale_ids(tx))
    while stale_ids:
        source_ids: set[int] = set()
        new_ids = {stale_ids.pop()}
        while new_ids:
            source_ids |= new_ids
            new_ids = set(moments.list_related_ids(tx, new_ids)) - source_ids
        stale_ids -= source_ids
        files = [file for source in sources.get_sources(tx, source_ids) if (file := _load_file(tx, source))]
        original_ids: dict[int, int] = {}
        for moment in _group_files(files):
            moments.set_moment(tx, [file.source.id for file in moment])
            original_ids |= _find_duplicates(tx, pack, moment)
        previous_ids = moments.replace_duplicates(tx, source_ids, original_ids)
        changes.toggled_ids.extend(sorted(previous_ids ^ original_ids.keys()))
        changes.original_ids.update(original_ids.values())
    return changes
