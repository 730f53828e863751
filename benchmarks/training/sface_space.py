"""Trains the embedding space that ships with the sface pack, on the calibration split of the stills and on video.

The file contains a mean, a covariance and a few weights, and no face.
"""

import argparse
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.common.degradations import load_degraded_faces
from benchmarks.common.faces import DATASET_VARIANTS, FaceTable, load_faces
from benchmarks.common.footage import SHOW_NAMES, Production, load_show, load_signers
from benchmarks.common.reporting import print_table
from models.arrays import Floats, Ints
from models.embedding.calibration import fit_space
from models.embedding.space import EmbeddingSpace
from models.embedding.training import LabeledFaces, train_space
from streamer.packs.calibration import SFACE_CALIBRATION_PATH


class Condition(NamedTuple):
    """The n faces of one condition of `LabeledFaces`. Keys are comparable between conditions."""

    embeddings: Floats
    quality: Floats
    person_keys: NDArray[np.str_]
    recording_keys: NDArray[np.str_]
    is_original: bool
    is_video: bool


def create_still_condition(dataset: str, faces: FaceTable, *, is_original: bool) -> Condition:
    """Return the detected subjects among `faces` that are in the calibration split of `dataset`."""
    faces = faces.select_rows(faces.is_calibration & faces.is_detected_subject)
    person_keys, recording_keys = f"{dataset}/" + faces.person_names, f"{dataset}/" + faces.portrait_paths
    return Condition(faces.embeddings, faces.quality, person_keys, recording_keys, is_original, is_video=False)


def create_video_condition(name: str, production: Production) -> Condition:
    """Return every sample of the labeled tracks of `production`."""
    embeddings, quality, track_ids = production.stack_samples()
    is_labeled = production.person_ids[track_ids] >= 0
    person_keys, recording_keys = (
        f"{name}/" + ids[track_ids[is_labeled]].astype(str) for ids in (production.person_ids, production.recording_ids)
    )
    return Condition(embeddings[is_labeled], quality[is_labeled], person_keys, recording_keys, True, is_video=True)


def generate_portrait_conditions() -> Iterator[Condition]:
    """Yield the clean portraits, and those that simulate home video."""
    for dataset, degraded in DATASET_VARIANTS:
        yield create_still_condition(dataset, load_faces(dataset, degraded), is_original=not degraded)


def train_sface_space(show_names: Collection[str] = SHOW_NAMES) -> EmbeddingSpace:
    """Train a space on all stills, the signers and the productions `show_names`."""
    conditions = [
        *generate_portrait_conditions(),
        *(create_still_condition("lfw", faces, is_original=False) for faces in load_degraded_faces().values()),
        *(create_video_condition(name, load_show(name)) for name in show_names),
        create_video_condition("signers", load_signers()),
    ]
    embeddings, quality, person_keys, recording_keys, is_original, is_video = zip(*conditions, strict=True)
    condition_ids = np.repeat(np.arange(len(conditions)), list(map(len, embeddings)))
    faces = LabeledFaces(
        embeddings=np.vstack(embeddings),
        quality=np.vstack(quality),
        person_ids=_encode_keys(np.concatenate(person_keys)),
        recording_ids=_encode_keys(np.concatenate(recording_keys)),
        condition_ids=condition_ids,
        is_original=np.array(is_original)[condition_ids],
        is_video=np.array(is_video)[condition_ids],
    )
    return train_space(faces)


@cache
def train_held_out_space(show_name: str) -> EmbeddingSpace:
    """Train the shipped space without the production `show_name`."""
    return train_sface_space([name for name in SHOW_NAMES if name != show_name])


def fit_portrait_space() -> EmbeddingSpace:
    """Fit a baseline space to pairs from `generate_portrait_conditions`. `train_space` would require video."""
    conditions = list(generate_portrait_conditions())
    person_keys = [f"{index}/" + condition.person_keys for index, condition in enumerate(conditions)]
    embeddings = np.vstack([condition.embeddings for condition in conditions])
    quality = np.vstack([condition.quality for condition in conditions])
    return fit_space(embeddings, quality, _encode_keys(np.concatenate(person_keys)))


def _encode_keys(keys: NDArray[np.str_]) -> Ints:
    return np.unique(keys, return_inverse=True)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the shipped file")
    options = parser.parse_args()
    space = train_sface_space()
    if options.write:
        np.savez(SFACE_CALIBRATION_PATH, allow_pickle=False, **space.to_arrays())
    parameters = space.cosine_distribution._asdict()
    print_table(["Parameter", "Value"], [[name, f"{value:.3f}"] for name, value in parameters.items()])


if __name__ == "__main__":
    main()
