"""Compares the packs and descriptors on held-out people: verification accuracy, answers, label errors and speed."""

import argparse
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.common.albums import (
    ALBUM_SPECS,
    BACKGROUND_PERSON,
    Album,
    PortraitIndex,
    generate_albums,
    load_held_out_portraits,
)
from benchmarks.common.classic_faces import load_crops
from benchmarks.common.faces import read_padded_portrait
from benchmarks.common.measurement import measure_time
from benchmarks.common.media import read_image
from benchmarks.common.packs import resolve_classic_spec, resolve_sface_spec
from benchmarks.common.paths import DATA_DIRECTORY
from benchmarks.common.reporting import Row, print_table
from benchmarks.common.simulation import AdaptiveSpaceSession, FixedSpaceSession, LabelingResult, simulate_labeling
from models.arrays import Floats, Ints
from models.learning.interface import NO_PERSON
from streamer.packs.calibration import MAX_SAMPLE_FACES, CalibrationSample, Calibrator
from streamer.packs.classic import DESCRIPTORS
from streamer.packs.custom_calibration import CustomCalibrator
from streamer.packs.interface import PackSpec
from streamer.packs.registry import create_calibrator, load_pack

DEFAULT_SEEDS = (30, 31)
MAX_PAIR_COUNT = 3000  # Of genuine pairs, and of impostor pairs.
FOLD_COUNT = 10
MAX_VERIFICATION_PORTRAITS_PER_PERSON = 5
TIMING_REPEAT_COUNT = 9

_load_cached_crops = cache(load_crops)


class PackVariant(NamedTuple):
    """A pack, and the calibrator of its embeddings."""

    name: str
    spec: PackSpec
    calibrator: Calibrator

    def load_portraits(self, dataset: str, degraded: bool) -> PortraitIndex:
        """Return the held-out portraits. Pass their embeddings through `resolve_embeddings` before use."""
        return (_load_classic_portraits if self.spec.descriptor else load_held_out_portraits)(dataset, degraded)

    def resolve_embeddings(self, embeddings: Floats, dataset: str, degraded: bool) -> Floats:
        """Return raw embeddings. Those of the classic pack are large, so `embeddings` holds crop rows until here."""
        if not self.spec.descriptor:
            return embeddings
        crops = _load_cached_crops(dataset, degraded).select_rows(embeddings.astype(np.int64))
        return crops.compute_lbp_descriptors() if self.spec.descriptor == "lbp" else crops.extract_patches()


@cache
def _load_classic_portraits(dataset: str, degraded: bool) -> PortraitIndex:
    """Return the held-out subjects with the classic pack's detections, and crop rows as their embeddings."""
    crops, sface_index = _load_cached_crops(dataset, degraded), load_held_out_portraits(dataset, degraded)
    faces = sface_index.faces.select_rows(~sface_index.faces.is_background)
    paths = faces.portrait_paths.tolist()
    crop_row_by_path = {path: row for row, path in enumerate(crops.portrait_paths.tolist())}
    crop_rows = np.array([crop_row_by_path.get(path, -1) for path in paths])
    faces = faces._replace(is_detected=crop_rows >= 0, embeddings=crop_rows, quality=crops.quality[crop_rows])
    return PortraitIndex(faces, sface_index.paths_by_person, {path: [row] for row, path in enumerate(paths)})


def generate_variants() -> Iterator[PackVariant]:
    """Yield sface, sface with a custom pack's calibration, and the classic pack with each descriptor."""
    sface_spec = resolve_sface_spec()
    yield PackVariant("sface", sface_spec, create_calibrator(sface_spec))
    yield PackVariant("SFace as a custom embedder", sface_spec, CustomCalibrator())
    for descriptor in DESCRIPTORS:
        spec = resolve_classic_spec(descriptor)
        yield PackVariant(f"classic, {descriptor}", spec, create_calibrator(spec))


def sample_verification_pairs(person_ids: Ints, rng: np.random.Generator) -> Ints:
    """Return (n, 2, 2) row indices: a genuine pair and an impostor pair, sorted by their first person."""
    is_genuine = person_ids[:, None] == person_ids
    genuine_pairs, impostor_pairs = (np.argwhere(np.triu(mask, 1)) for mask in (is_genuine, ~is_genuine))
    count = min(MAX_PAIR_COUNT, len(genuine_pairs))
    samples = [pairs[np.sort(rng.choice(len(pairs), count, False))] for pairs in (genuine_pairs, impostor_pairs)]
    return np.stack(samples, axis=1)


def compute_pair_accuracy(cosines: Floats, threshold: float) -> float:
    """Return the accuracy of `threshold` on `cosines` (n, 2), whose columns are genuine and impostor pairs."""
    return float(np.mean((cosines > threshold) == [True, False]))


def cross_validate_threshold(cosines: Floats) -> float:
    """Return the mean accuracy over FOLD_COUNT folds of `cosines` (n, 2), with thresholds tuned on the other folds."""
    folds, accuracies = np.array_split(cosines, FOLD_COUNT), []
    for index, fold in enumerate(folds):
        training_cosines = np.vstack(folds[:index] + folds[index + 1 :])
        thresholds = np.quantile(training_cosines, np.linspace(0.2, 0.8, 241)).tolist()
        best_index = np.argmax([compute_pair_accuracy(training_cosines, threshold) for threshold in thresholds])
        accuracies.append(compute_pair_accuracy(fold, thresholds[best_index]))
    return float(np.mean(accuracies))


def evaluate_verification(variant: PackVariant) -> float:
    """Return the accuracy on pairs of LFW faces that both detectors find. An adaptive space gets no labels."""
    faces, sface_faces = variant.load_portraits("lfw", False).faces, load_held_out_portraits("lfw", False).faces
    faces = faces.select_rows(
        faces.is_detected_subject
        & np.isin(faces.portrait_paths, _load_cached_crops("lfw", False).portrait_paths)
        & np.isin(faces.portrait_paths, sface_faces.portrait_paths[sface_faces.is_detected_subject])
    )
    person_ids = np.unique(faces.person_names, return_inverse=True)[1]
    ranks_within_person = np.arange(len(person_ids)) - np.searchsorted(person_ids, person_ids)
    rows = np.flatnonzero(ranks_within_person < MAX_VERIFICATION_PORTRAITS_PER_PERSON)[:MAX_SAMPLE_FACES]
    sample = CalibrationSample(
        embeddings=variant.resolve_embeddings(faces.embeddings[rows], "lfw", False),
        quality=faces.quality[rows],
        track_indices=np.arange(len(rows)),
        person_ids=np.full(len(rows), NO_PERSON),
        cannot_link_pairs=np.zeros((0, 2), np.int64),
    )
    calibrator = variant.calibrator
    calibration = calibrator.fit(sample) if calibrator.is_adaptive else calibrator.create_initial()
    vectors, _ = calibration.pool_embeddings(sample.embeddings, sample.quality, sample.track_indices)
    pairs = sample_verification_pairs(person_ids[rows], np.random.default_rng(0))
    return cross_validate_threshold((vectors[pairs[..., 0]] * vectors[pairs[..., 1]]).sum(axis=-1))


def generate_variant_albums(variant: PackVariant, seeds: Sequence[int]) -> Iterator[Album]:
    """Yield every album for each of `seeds`, with the detections and raw embeddings of `variant`."""
    for seed in seeds:
        for name, album in generate_albums(seed, variant.load_portraits):
            spec = ALBUM_SPECS[name]
            yield album._replace(embeddings=variant.resolve_embeddings(album.embeddings, spec.dataset, spec.degraded))


def label_album(album: Album, calibrator: Calibrator) -> LabelingResult:
    """Simulate labeling `album` in the space of `calibrator`."""
    if calibrator.is_adaptive:
        return simulate_labeling(AdaptiveSpaceSession(album, calibrator))
    return simulate_labeling(FixedSpaceSession(album, calibrator.create_initial().space))


def measure_inference_ms(spec: PackSpec) -> tuple[float, float]:
    """Return the minimum CPU time to detect the faces of a 640x360 group photo, and to embed one face."""
    pack = load_pack(spec)
    photo = cv2.resize(read_image(DATA_DIRECTORY / "photos" / "bbt1.jpg"), (640, 360), interpolation=cv2.INTER_AREA)
    portrait = read_padded_portrait(min(DATA_DIRECTORY.glob("lfw/A*/*.jpg")), degraded=False)
    landmarks = max(pack.detector.detect([portrait])[0], key=lambda detection: detection.score).landmarks
    detect_s = min(measure_time(pack.detector.detect, [photo]).cpu_s for _ in range(TIMING_REPEAT_COUNT))
    embed_s = min(measure_time(pack.embedder.embed, [portrait], [landmarks]).cpu_s for _ in range(TIMING_REPEAT_COUNT))
    return 1000 * detect_s, 1000 * embed_s


def evaluate_variant(variant: PackVariant, seeds: Sequence[int]) -> Row:
    """Return the table row of `variant`. Answer counts are sums over the albums, averaged over `seeds`."""
    albums = list(generate_variant_albums(variant, seeds))
    result = sum((label_album(album, variant.calibrator) for album in albums), LabelingResult())
    detected_count = sum(int((album.person_ids != BACKGROUND_PERSON).sum()) for album in albums)
    min_answer_count = sum(album.min_answer_count for album in albums) // len(seeds)
    manual_count = sum(album.target_count for album in albums) // len(seeds)
    answer_count = min_answer_count + result.extra_answer_count / len(seeds)
    detect_ms, embed_ms = measure_inference_ms(variant.spec)
    return [
        variant.name,
        f"{evaluate_verification(variant):.1%}",
        f"{detected_count / sum(sum(album.portrait_counts) for album in albums):.0%}",
        f"{answer_count:.0f} (lower bound {min_answer_count}, manual {manual_count})",
        f"{result.error_rate:.2%} ({max(result.final_error_rates):.1%})",
        f"{detect_ms:.0f}, {embed_ms:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=DEFAULT_SEEDS)
    seeds = parser.parse_args().seeds
    cv2.setNumThreads(1)
    header = ["Pack", "Verification", "Detected", "Answers", "Error rate (worst album)", "Detect, embed (ms)"]
    print_table(header, (evaluate_variant(variant, seeds) for variant in generate_variants()))


if __name__ == "__main__":
    main()
