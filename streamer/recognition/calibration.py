"""The library's active pack, and the calibration of the space that its embeddings are compared in."""

import functools
import zlib
from itertools import batched

import numpy as np

from models.arrays import Floats
from streamer.errors import PackError
from streamer.library import annotations, constraints, features, sources, state, tracks
from streamer.library.database import Database, Transaction
from streamer.library.features import FACE, TrackFeatures
from streamer.packs.calibration import (
    MAX_SAMPLE_FACES,
    SFACE_CALIBRATION_PATH,
    Calibration,
    CalibrationSample,
    Calibrator,
)
from streamer.packs.download import ProgressCallback
from streamer.packs.interface import PackSpec
from streamer.packs.registry import create_calibrator, is_sface_cached, resolve_pack
from streamer.settings import Settings
from streamer.vision.types import FaceSample

# The fallback reason until the first download attempt has a result.
DOWNLOAD_PENDING = "the download has not finished"
# An adaptive calibration is refitted when the track count or the answer count has grown by this factor.
REFIT_GROWTH_FACTOR = 1.5
# A larger sample does not improve the fit, so refitting stops once the library exceeds it.
MAX_SAMPLE_TRACKS = MAX_SAMPLE_FACES
# Keeps each of the first few answers from causing a refit.
_REFIT_ANSWER_MARGIN = 4
_PROJECTION_BATCH_SIZE = 1000
# Increment this when a change to a calibrator or to the learner requires stored libraries to be regrouped.
_MODEL_VERSION = 1


@functools.cache
def get_calibration_version(pack_name: str) -> str:
    """Return the version of the calibrations that this release creates for `pack_name`.

    That of sface includes a checksum of the shipped calibration.
    """
    checksum = zlib.crc32(SFACE_CALIBRATION_PATH.read_bytes()) if pack_name == "sface" else 0
    return f"{_MODEL_VERSION}-{checksum:08x}"


def is_calibration_outdated(tx: Transaction) -> bool:
    """Return True if another release stored the library's calibration."""
    pack_name = state.PACK_NAME.get(tx)
    return pack_name is not None and state.CALIBRATION_VERSION.get(tx) != get_calibration_version(pack_name)


def get_fallback_reason(tx: Transaction) -> str | None:
    """Return why the library uses the classic pack in place of sface, or None if it is not in fallback."""
    # Version 0.2.0 kept the reason after `packs switch classic`.
    return None if state.PACK_PINNED.get(tx) else state.PACK_FALLBACK_REASON.get(tx)


def set_fallback_reason(tx: Transaction, reason: str | None) -> None:
    """Store the fallback `reason`, or end the fallback if it is None. An unchanged value causes no write."""
    if state.PACK_FALLBACK_REASON.get(tx) != reason:
        state.PACK_FALLBACK_REASON.set(tx, reason)


def is_pack_selectable(tx: Transaction) -> bool:
    """Return True if the settings choose the pack: the library has no faces, and `switch_pack` has not chosen one."""
    return not (tracks.has_tracks(tx) or sources.has_checkpoints(tx) or state.PACK_PINNED.get(tx))


class ActivePack:
    """The pack that a library is indexed with, and its calibration. Both are loaded on first use."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings
        self._spec: PackSpec | None = None
        self._calibration: Calibration | None = None

    def resolve_spec(self, name: str, descriptor: str | None, progress: ProgressCallback | None = None) -> PackSpec:
        """Find, download and verify the files of the pack `name`, without accessing the library."""
        settings = self._settings
        return resolve_pack(name, settings.models, settings.cache, settings.providers, descriptor, progress)

    def get_spec(self, progress: ProgressCallback | None = None) -> PackSpec:
        """Return the library's pack, choosing one if it is selectable. It may download: call it outside a transaction.

        Raises:
            PackError: If the pack's files are unavailable, or differ from those that indexed the library.
        """
        while self._spec is None:
            with self._database.transaction() as tx:
                is_selectable = is_pack_selectable(tx)
            spec = self._resolve_configured(progress) if is_selectable else self._resolve_stored(progress)
            with self._database.transaction() as tx:
                if self._spec or is_selectable != is_pack_selectable(tx):
                    continue  # Another thread has set or switched the pack.
                if is_selectable:
                    self.activate(tx, spec)
                    if spec.name == "classic" and not self._settings.pack:
                        set_fallback_reason(tx, DOWNLOAD_PENDING)
                else:
                    self._spec = spec
        return self._spec

    def _resolve_configured(self, progress: ProgressCallback | None) -> PackSpec:
        """Without a `pack` setting this downloads nothing: `PackUpgrade` does, and can replace classic later."""
        settings = self._settings
        name = settings.pack or ("sface" if settings.models or is_sface_cached(settings.cache) else "classic")
        return self.resolve_spec(name, settings.descriptor, progress)

    def _resolve_stored(self, progress: ProgressCallback | None) -> PackSpec:
        with self._database.transaction() as tx:
            stored = self._get_stored_spec(tx)
        name = stored.name
        try:
            spec = self.resolve_spec(name, stored.descriptor, progress)
        except PackError as error:
            raise PackError(f"this library needs the {name} pack, or `castlist packs switch`: {error}") from None
        if spec.identity != stored.identity:
            raise PackError(
                f"the {name} pack changed since it indexed this library; run `castlist packs switch {name}`"
            )
        return spec

    def _get_stored_spec(self, tx: Transaction) -> PackSpec:
        """Return a spec without files, which suffices to compare stored faces."""
        name, identity = state.PACK_NAME.get(tx), state.PACK_IDENTITY.get(tx)
        if name is None or identity is None:
            raise PackError("this library has no pack yet; add a source first")
        return PackSpec(name, identity, (), self._settings.cache, descriptor=state.PACK_DESCRIPTOR.get(tx))

    def activate(self, tx: Transaction, spec: PackSpec, calibration: Calibration | None = None) -> None:
        """Make `spec` the library's pack, with `calibration` or else the pack's initial one.

        The library must hold no embeddings of another pack: see `track_states.invalidate_face_embeddings`.
        """
        tx.on_rollback(self._unload)
        self._spec = spec
        state.PACK_NAME.set(tx, spec.name)
        state.PACK_IDENTITY.set(tx, spec.identity)
        state.PACK_DESCRIPTOR.set(tx, spec.descriptor)
        set_fallback_reason(tx, None)
        self._set_calibration(tx, calibration or create_calibrator(spec).create_initial(), 0, 0)

    def _unload(self) -> None:
        self._spec = self._calibration = None

    def _create_calibrator(self, tx: Transaction) -> Calibrator:
        return create_calibrator(self._spec or self._get_stored_spec(tx))

    def get_min_quality(self, tx: Transaction) -> float:
        """Return the lowest `quality` of a track that is recognizable."""
        return 1 / (1 + self.get_calibration(tx).space.max_recognizable_noise)

    def get_calibration(self, tx: Transaction) -> Calibration:
        """Return the stored calibration. It needs no model file."""
        if self._calibration is None:
            self._calibration = self._create_calibrator(tx).load(state.EMBEDDING_SPACE.get(tx))
        return self._calibration

    def _set_calibration(self, tx: Transaction, calibration: Calibration, track_count: int, answer_count: int) -> None:
        tx.on_rollback(self._unload)
        self._calibration = calibration
        state.EMBEDDING_SPACE.set(tx, calibration.to_bytes())
        state.CALIBRATION_VERSION.set(tx, get_calibration_version(self._get_stored_spec(tx).name))
        state.FITTED_TRACK_COUNT.set(tx, track_count)
        state.FITTED_ANSWER_COUNT.set(tx, answer_count)

    def pool_samples(self, tx: Transaction, samples: list[FaceSample]) -> tuple[Floats, Floats]:
        """Return the face vector (1, d) and the noise (1,) of a track that has these `samples`."""
        return self.get_calibration(tx).pool_embeddings(
            np.stack([sample.embedding for sample in samples]),
            np.stack([sample.quality for sample in samples]),
            np.zeros(len(samples), np.int64),
        )

    def project_tracks(self, tx: Transaction, track_ids: list[int]) -> None:
        """Compute and store the face features of `track_ids` from their samples' embeddings, if they have any."""
        for batch in batched(track_ids, _PROJECTION_BATCH_SIZE, strict=False):
            samples = features.get_face_embeddings(tx, batch)
            if len(samples.track_ids):
                calibration = self.get_calibration(tx)
                vectors, noise = calibration.pool_embeddings(samples.embeddings, samples.quality, samples.track_indices)
                model_version = (self._spec or self._get_stored_spec(tx)).identity
                features.set_features(tx, FACE, model_version, TrackFeatures(samples.track_ids, vectors, noise))

    def refit_calibration(self, tx: Transaction, *, force: bool = False) -> bool:
        """Replace an outdated calibration, and refit an adaptive one if that is due or `force` is set.

        Returns:
            True if it was replaced, which changes the face features of every track.
        """
        if state.PACK_NAME.get(tx) is None:
            return False
        calibrator = self._create_calibrator(tx)
        if not (is_calibration_outdated(tx) or (calibrator.is_adaptive and (force or _is_refit_due(tx)))):
            return False
        sample = _load_calibration_sample(tx) if calibrator.is_adaptive else None
        calibration = calibrator.fit(sample) if sample else calibrator.create_initial()
        track_ids = features.list_ids_with_features(tx, FACE)
        self._set_calibration(tx, calibration, len(track_ids), annotations.count_answers(tx))
        self.project_tracks(tx, track_ids)
        return True


def is_fit_incomplete(tx: Transaction) -> bool:
    """Return True if tracks have changed since the last fit, and that was not on a library that exceeds the sample."""
    fitted_track_count = state.FITTED_TRACK_COUNT.get(tx)
    return fitted_track_count < 2 * MAX_SAMPLE_TRACKS and fitted_track_count != features.count_features(tx, FACE)


def _is_refit_due(tx: Transaction) -> bool:
    """Every prediction update calls this, so it counts the tracks only while they are few."""
    fitted_track_count, fitted_answer_count = state.FITTED_TRACK_COUNT.get(tx), state.FITTED_ANSWER_COUNT.get(tx)
    if fitted_track_count < 2 * MAX_SAMPLE_TRACKS:
        if features.count_features(tx, FACE) > REFIT_GROWTH_FACTOR * fitted_track_count:
            return True
    elif fitted_answer_count >= MAX_SAMPLE_TRACKS / 10:
        return False
    return annotations.count_answers(tx) > REFIT_GROWTH_FACTOR * fitted_answer_count + _REFIT_ANSWER_MARGIN


def _load_calibration_sample(tx: Transaction) -> CalibrationSample | None:
    track_ids = features.sample_learnable_ids(tx, MAX_SAMPLE_TRACKS)
    if not track_ids:
        return None
    samples = features.get_face_embeddings(tx, track_ids)
    labels = annotations.get_labels(tx, track_ids)
    # The sample has the order of `track_ids`, because the ids depend on the order in which workers finish.
    sample_indices = np.argsort(track_ids)
    track_indices = sample_indices[samples.track_indices]
    face_order = np.argsort(track_indices, kind="stable")
    id_pairs = constraints.get_pairs_among(tx, samples.track_ids)
    return CalibrationSample(
        embeddings=samples.embeddings[face_order],
        quality=samples.quality[face_order],
        track_indices=track_indices[face_order],
        person_ids=np.array([labels[track_id].person_id for track_id in track_ids], np.int64),
        cannot_link_pairs=sample_indices[np.searchsorted(samples.track_ids, id_pairs)],
    )
