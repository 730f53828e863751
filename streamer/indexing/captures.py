"""Stores the capture date and sidecar orientation of a file, and the keys by which its moment is found."""

from typing import NamedTuple

import numpy as np

from streamer.library import captures, features, moments, source_states, sources, tracks
from streamer.library.captures import CaptureRow
from streamer.library.database import Transaction
from streamer.media.dates import DateCandidate, select_capture_date
from streamer.media.file_names import get_base_path
from streamer.media.types import CaptureTags, Orientation
from streamer.recognition.predictor import Predictor


class CaptureUpdate(NamedTuple):
    """What was read about the `paths` of one source. A field that is None keeps its stored value."""

    paths: list[str]
    external_dates: list[DateCandidate]
    tags: CaptureTags | None = None
    sidecar_orientation: Orientation | None = None


def store_capture(
    tx: Transaction,
    predictor: Predictor,
    source_id: int,
    update: CaptureUpdate,
    *,
    is_copy: bool = False,
    is_scan: bool = False,
) -> None:
    """Apply `update`, which covers all paths of `source_id` or, with `is_copy`, one more.

    With `is_scan`, the stored size is that of a probe, which includes the new orientation.
    """
    previous = captures.find_capture(tx, source_id)
    if previous is None and update.tags is None:
        return
    previous = previous or CaptureRow(CaptureTags([]), [], Orientation(), outdated=False)
    row = CaptureRow(
        tags=update.tags or previous.tags,
        external_dates=list(dict.fromkeys([*(previous.external_dates if is_copy else []), *update.external_dates])),
        sidecar_orientation=update.sidecar_orientation or previous.sidecar_orientation,
        outdated=previous.outdated and update.tags is None,
    )
    captures.set_capture(tx, source_id, row)
    if row.sidecar_orientation != previous.sidecar_orientation:
        _reorient_boxes(tx, source_id, previous.sidecar_orientation, row.sidecar_orientation)
    if row.sidecar_orientation.transpose != previous.sidecar_orientation.transpose and not is_scan:
        source_states.transpose_size(tx, source_id)
    source = sources.get_source(tx, source_id)
    captured_at = select_capture_date(row.tags.dates + row.external_dates, source.duration_s)
    if captured_at != source.captured_at:
        source_states.set_capture_date(tx, source_id, captured_at)
        if source.kind == "photo":
            predictor.reload_tracks(tx, tracks.list_present_ids(tx, source_id))
    keys = [*map(get_base_path, update.paths), *filter(None, [row.tags.content_identifier, row.tags.exposure_key])]
    moments.set_keys(tx, source_id, keys, keep_existing=is_copy)


def _reorient_boxes(tx: Transaction, source_id: int, previous: Orientation, current: Orientation) -> None:
    """Convert the boxes of a photo to the `current` orientation, so that its answers stay on their faces."""
    for track_id, boxes in features.get_boxes(tx, tracks.list_ids_by_sources(tx, [source_id])).items():
        if len(boxes) and boxes[0, 0] == 0:  # The orientation applies to the first page.
            upright_box = current.to_upright_box(previous.to_stored_box(tuple(boxes[0, 1:])))
            features.add_boxes(tx, track_id, np.array([[0, *upright_box]]))
