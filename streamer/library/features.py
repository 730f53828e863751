"""The arrays and images of tracks: boxes, face crops and embeddings, and one feature vector per modality."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from models.arrays import Doubles, Floats, Ints, Pixels
from streamer.library.annotations import IS_ANNOTATED
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.library.tracks import filter_track_ids, select_track_ids
from streamer.vision.types import CLOTHING_VERSION, FaceSample, create_unknown_clothing

FACE = "face"  # The modality that the learner clusters by.
CLOTHING = "clothing"  # Its vectors are uint8 histograms, and independent of the pack.

# SQL condition on the `tracks` table: the learner has this track.
IS_LEARNABLE = "NOT hidden AND state != 'superseded' AND tracks.id NOT IN (SELECT track_id FROM duplicate_tracks)"
# CROSS JOIN keeps `tracks` as the outer loop.
TRACKS_WITH_FACE_FEATURES = f"tracks CROSS JOIN features ON track_id = tracks.id AND modality = '{FACE}'"
_BOX_COLUMN_COUNT = 5


class Crop(NamedTuple):
    """The JPEG image of one face sample."""

    track_id: int
    sample_index: int
    jpeg: bytes


class FaceEmbeddings(NamedTuple):
    """The raw embeddings of the face samples of some tracks.

    Attributes:
        track_ids: Shape (tracks,), ascending. Tracks without an embedding are omitted.
        embeddings: Shape (samples, D).
        quality: Shape (samples, 4).
        track_indices: Shape (samples,), each sample's index into `track_ids`.
    """

    track_ids: Ints
    embeddings: Floats
    quality: Floats
    track_indices: Ints


class TrackFeatures(NamedTuple):
    """One modality's features of some tracks.

    Attributes:
        track_ids: Shape (n,).
        vectors: Shape (n, d), in the modality's embedding space.
        noise: Shape (n,), larger for a less reliable vector.
    """

    track_ids: Ints
    vectors: Floats
    noise: Floats


def _encode_floats(array: Floats) -> bytes:
    return np.asarray(array, "<f4").tobytes()


def decode_rows(blobs: Sequence[bytes]) -> Floats:
    """Decode blobs of equal length into one writable array of shape (len(blobs), d)."""
    return np.frombuffer(bytearray().join(blobs), "<f4").reshape((len(blobs), -1) if blobs else (0, 0))


def _decode_boxes(blob: bytes) -> Doubles:
    return np.frombuffer(blob, "<f8").reshape(-1, _BOX_COLUMN_COUNT)


def add_boxes(tx: Transaction, track_id: int, boxes: Doubles) -> None:
    """Store or replace the `boxes` of a track: shape (n, 5), rows of time, left, top, width and height."""
    tx.execute("REPLACE INTO boxes (track_id, boxes) VALUES (?, ?)", track_id, np.asarray(boxes, "<f8").tobytes())


def _get_box_blobs(tx: Transaction, track_ids: Iterable[int]) -> dict[int, bytes]:
    return dict(tx.fetch_all(f"SELECT track_id, boxes FROM boxes WHERE track_id IN {ID_LIST}", encode_ids(track_ids)))


def get_boxes(tx: Transaction, track_ids: Iterable[int]) -> dict[int, Doubles]:
    """Return the boxes of `track_ids`, each of shape (n, 5), by track id."""
    return {track_id: _decode_boxes(blob) for track_id, blob in _get_box_blobs(tx, track_ids).items()}


def serialize_boxes(tx: Transaction, track_ids: list[int]) -> list[list[list[float]]]:
    """Return the boxes of each of `track_ids` as nested lists, rounded to four decimals."""
    blobs = _get_box_blobs(tx, track_ids)
    # Most tracks have few boxes, so rounding them all as one array is much faster.
    boxes = _decode_boxes(b"".join(blobs[track_id] for track_id in track_ids))
    rows = boxes.round(4).tolist()
    end_indices = accumulate(len(blobs[track_id]) // boxes.strides[0] for track_id in track_ids)
    return [rows[start:end] for start, end in pairwise([0, *end_indices])]


def add_face_samples(tx: Transaction, track_id: int, samples: Iterable[FaceSample]) -> None:
    """Store the crops of a new track, and the embedding of each sample that has one."""
    for sample_index, sample in enumerate(samples):
        tx.execute(
            "INSERT INTO crops (track_id, sample_index, time_s, jpeg) VALUES (?, ?, ?, ?)",
            *(track_id, sample_index, float(sample.time_s), sample.crop_jpeg),
        )
        if len(sample.embedding):
            set_face_embedding(tx, track_id, sample_index, sample.embedding, sample.quality)


def list_face_samples(tx: Transaction, track_id: int) -> list[FaceSample]:
    """Return a track's samples, best first. One that the active pack has not embedded has empty arrays."""
    rows = tx.execute(
        """SELECT time_s, jpeg, embedding, quality FROM crops LEFT JOIN face_embeddings USING (track_id, sample_index)
        WHERE track_id = ? ORDER BY sample_index""",
        track_id,
    )
    return [
        FaceSample(time_s, jpeg, np.frombuffer(embedding or b"", "<f4"), np.frombuffer(quality or b"", "<f4"))
        for time_s, jpeg, embedding, quality in rows
    ]


def find_crop(tx: Transaction, track_id: int, sample_index: int) -> bytes | None:
    """Return the JPEG image of one sample, or None."""
    jpeg: bytes | None = tx.fetch_value(
        "SELECT jpeg FROM crops WHERE track_id = ? AND sample_index = ?", track_id, sample_index
    )
    return jpeg


def list_crops(tx: Transaction, track_ids: Iterable[int]) -> list[Crop]:
    """Return all crops of `track_ids`."""
    sql = f"SELECT track_id, sample_index, jpeg FROM crops WHERE track_id IN {ID_LIST}"
    return [Crop(*row) for row in tx.execute(sql, encode_ids(track_ids))]


def set_face_embedding(tx: Transaction, track_id: int, sample_index: int, embedding: Floats, quality: Floats) -> None:
    """Store one sample's raw `embedding`, shape (D,), and `quality`, shape (4,)."""
    tx.execute(
        "INSERT OR REPLACE INTO face_embeddings (track_id, sample_index, quality, embedding) VALUES (?, ?, ?, ?)",
        *(track_id, sample_index, _encode_floats(quality), _encode_floats(embedding)),
    )


def get_face_embeddings(tx: Transaction, track_ids: Iterable[int]) -> FaceEmbeddings:
    """Return the raw embeddings of all samples of `track_ids`."""
    rows = tx.fetch_all(
        f"""SELECT track_id, embedding, quality FROM face_embeddings WHERE track_id IN {ID_LIST}
        ORDER BY track_id, sample_index""",
        encode_ids(track_ids),
    )
    unique_ids, track_indices = np.unique(np.array([row[0] for row in rows], np.int64), return_inverse=True)
    embeddings, quality = decode_rows([row[1] for row in rows]), decode_rows([row[2] for row in rows])
    return FaceEmbeddings(unique_ids, embeddings, quality, track_indices)


def delete_face_embeddings(tx: Transaction) -> None:
    """Delete the raw embeddings of every sample. The crops stay."""
    tx.execute("DELETE FROM face_embeddings")


def add_clothing(tx: Transaction, track_id: int, clothing: Pixels) -> None:
    """Store the `clothing` of a new track, shape (CLOTHING_SIZE,), unless it is unknown."""
    if clothing.any():
        tx.execute(
            "INSERT INTO features (track_id, modality, model_version, noise, vector) VALUES (?, ?, ?, 0, ?)",
            *(track_id, CLOTHING, CLOTHING_VERSION, np.asarray(clothing, np.uint8).tobytes()),
        )


def get_clothing(tx: Transaction, track_id: int) -> Pixels:
    """Return the clothing of a track, shape (CLOTHING_SIZE,). It is zeros if absent or of another version."""
    blob = tx.fetch_value(
        "SELECT vector FROM features WHERE track_id = ? AND modality = ? AND model_version = ?",
        *(track_id, CLOTHING, CLOTHING_VERSION),
    )
    return np.frombuffer(blob, np.uint8) if blob else create_unknown_clothing()


def set_features(tx: Transaction, modality: str, model_version: str, features: TrackFeatures) -> None:
    """Store or replace the float32 `features` of one `modality`, computed by `model_version`. Other modalities stay.

    Face features also determine the `quality` column of their tracks.
    """
    track_ids, noise = features.track_ids.tolist(), features.noise.tolist()
    tx.execute_many(
        """INSERT INTO features (track_id, modality, model_version, noise, vector) VALUES (?1, ?2, ?3, ?4, ?5)
        ON CONFLICT DO UPDATE SET model_version = ?3, noise = ?4, vector = ?5""",
        (
            (track_id, modality, model_version, track_noise, _encode_floats(vector))
            for track_id, track_noise, vector in zip(track_ids, noise, features.vectors, strict=True)
        ),
    )
    if modality == FACE:
        tx.execute_many("UPDATE tracks SET quality = 1 / (1 + ?) WHERE id = ?", zip(noise, track_ids, strict=True))


def get_features(tx: Transaction, modality: str, track_ids: Iterable[int]) -> TrackFeatures:
    """Return the float32 features of those `track_ids` that have `modality`, in ascending order of track id."""
    rows = tx.fetch_all(
        f"SELECT track_id, vector, noise FROM features WHERE track_id IN {ID_LIST} AND modality = ? ORDER BY track_id",
        *(encode_ids(track_ids), modality),
    )
    return TrackFeatures(
        np.array([row[0] for row in rows], np.int64),
        decode_rows([row[1] for row in rows]),
        np.array([row[2] for row in rows], np.float32),
    )


def delete_features(tx: Transaction, modality: str) -> None:
    """Delete every track's features of `modality`."""
    tx.execute("DELETE FROM features WHERE modality = ?", modality)


def has_features(tx: Transaction, modality: str) -> bool:
    """Return True if any track has features of `modality`."""
    return tx.has_rows("SELECT 1 FROM features WHERE modality = ?", modality)


def count_features(tx: Transaction, modality: str) -> int:
    """Return the number of tracks that have features of `modality`."""
    return tx.fetch_int("SELECT count(*) FROM features WHERE modality = ?", modality)


def list_ids_with_features(tx: Transaction, modality: str) -> list[int]:
    """Return the tracks that have features of `modality`, in ascending order."""
    return tx.fetch_column("SELECT track_id FROM features WHERE modality = ? ORDER BY track_id", modality)


def list_ids_to_recompute(tx: Transaction, modality: str, model_version: str) -> list[int]:
    """Return the tracks whose features of `modality` are absent, or come from another `model_version`."""
    where = """NOT EXISTS (SELECT 1 FROM features WHERE track_id = tracks.id AND modality = ? AND model_version = ?)
        ORDER BY id"""
    return select_track_ids(tx, where, modality, model_version)


def filter_without_face_features(tx: Transaction, track_ids: Iterable[int]) -> list[int]:
    """Return the `track_ids` that are not hidden and have no face features, so that the learner lacks them."""
    has_face_features = f"EXISTS (SELECT 1 FROM features WHERE track_id = tracks.id AND modality = '{FACE}')"
    return filter_track_ids(tx, track_ids, f"NOT hidden AND NOT {has_face_features}")


def sample_learnable_ids(tx: Transaction, limit: int) -> list[int]:
    """Return up to `limit` tracks to fit an embedding space on.

    Annotated tracks come first. Whole sources follow in hashed order, so that their cannot-link pairs are included.
    """
    return tx.fetch_column(
        f"""SELECT id FROM {TRACKS_WITH_FACE_FEATURES} WHERE {IS_LEARNABLE}
        ORDER BY NOT {IS_ANNOTATED}, source_id * 2654435761 % 4294967296, id LIMIT ?""",
        limit,
    )
