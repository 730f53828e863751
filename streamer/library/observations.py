"""The learner's input for each track: its face features, and its scope, time and clothing."""

import os
import zlib
from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np

from models.arrays import Ints
from models.learning.interface import CLOTHING_SIZE, NO_CLUSTER, NO_SCOPE, SCOPE_ID_LIMIT, Observations, SceneContext
from streamer.library.database import Transaction, encode_ids
from streamer.library.features import CLOTHING, FACE, IS_LEARNABLE, decode_rows
from streamer.library.sources import PORTRAIT_SOURCE_ID
from streamer.vision.types import CLOTHING_VERSION

# The last column is the start of the source on the clock of its scope, or NULL if the track has no scope. A photo's is
# its local capture time: cameras without a UTC offset then agree with those that have one.
_SELECT_OBSERVATIONS = f"""
SELECT track.id,
    iif(source_id = {PORTRAIT_SOURCE_ID}, -1 - track.id, source_id),  -- portraits are independent of each other
    coalesce(cluster_id, {NO_CLUSTER}), face.noise, face.vector, start_s, end_s,
    coalesce(clothing.vector, zeroblob({CLOTHING_SIZE})), iif(kind = 'photo', sources.path, NULL),
    CASE WHEN track.state = 'archived' THEN NULL WHEN kind != 'photo' THEN 0
    WHEN substr(captured_at, 12, 8) = '00:00:00' THEN NULL  -- a date without a time
    ELSE CAST(strftime('%s', substr(captured_at, 1, 19)) AS INTEGER) END
FROM json_each(?) AS requested
CROSS JOIN (SELECT * FROM tracks WHERE {IS_LEARNABLE}) AS track ON track.id = requested.value
CROSS JOIN features AS face ON face.track_id = track.id AND face.modality = '{FACE}'
CROSS JOIN sources ON sources.id = source_id
LEFT JOIN features AS clothing ON clothing.track_id = track.id AND clothing.modality = '{CLOTHING}'
    AND clothing.model_version = '{CLOTHING_VERSION}'
ORDER BY requested.rowid"""
_SEPARATOR = os.fsencode(os.sep)


def get_observations(tx: Transaction, track_ids: Iterable[int]) -> Observations:
    """Return the learner's input for those `track_ids` that it should have, in the same order."""
    rows = tx.fetch_all(_SELECT_OBSERVATIONS, encode_ids(dict.fromkeys(track_ids)))
    ids, source_ids, cluster_ids, noise, vectors, start_s, end_s, clothing, photo_paths, offsets = (
        zip(*rows, strict=True) if rows else [()] * 10
    )
    offsets_s = np.array(offsets, np.float64)
    context = SceneContext(
        scope_ids=np.where(np.isnan(offsets_s), NO_SCOPE, _compute_scope_ids(source_ids, photo_paths)),
        start_s=np.nan_to_num(offsets_s) + start_s,
        end_s=np.nan_to_num(offsets_s) + end_s,
        clothing=np.frombuffer(b"".join(clothing), np.uint8).reshape(-1, CLOTHING_SIZE),
    )
    return Observations(
        track_ids=np.array(ids, np.int64),
        vectors=decode_rows(vectors),
        noise=np.array(noise, np.float32),
        source_ids=np.array(source_ids, np.int64),
        cluster_ids=np.array(cluster_ids, np.int64),
        context=context,
    )


def iterate_observations(tx: Transaction, batch_size: int) -> Iterator[Observations]:
    """Yield the learner's input for all tracks that it should have, at most `batch_size` tracks at a time.

    They are ordered by path and time, because track ids depend on the order in which workers finish.
    """
    track_ids = tx.fetch_column(
        "SELECT tracks.id FROM sources CROSS JOIN tracks ON source_id = sources.id ORDER BY path, end_s, tracks.id"
    )
    for batch in batched(track_ids, batch_size, strict=False):
        yield get_observations(tx, batch)


def _compute_scope_ids(source_ids: Iterable[int], photo_paths: Iterable[bytes | None]) -> Ints:
    """Return an even id for the source of each track, or an odd id for its directory if it has a photo path.

    A directory's id is a hash. A collision affects only photos that were also captured at the same time.
    """
    scope_ids = [
        2 * source_id if path is None else 2 * zlib.crc32(path.rpartition(_SEPARATOR)[0]) + 1
        for source_id, path in zip(source_ids, photo_paths, strict=True)
    ]
    return np.array(scope_ids, np.int64) % SCOPE_ID_LIMIT
