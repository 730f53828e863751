"""The CPU time and memory of the default learner by library size, in process, on synthetic tracks.

There are 20 tracks per person, with a long-tailed distribution. A fifth of the tracks have high noise, and one in
twenty is a singleton. Each source has two tracks. In the runs with hints, it names the person of the first.
"""

import argparse
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.common.measurement import measure_time
from benchmarks.common.packs import load_sface_space
from benchmarks.common.reporting import Row, format_median_and_p95_ms, print_table
from benchmarks.common.simulation import create_observations
from models.arrays import Ints, normalize_l2
from models.embedding.space import EmbeddingSpace
from models.learning.interface import NO_PERSON, Hint, Observations, TrackLabel
from models.learning.registry import create_learner
from streamer.hints.texts import TextType

DEFAULT_TRACK_COUNTS = (10_000, 100_000)
TRIAL_COUNT = 200
TRACKS_PER_PERSON = 20
SINGLETON_FRACTION = 0.05
HIGH_NOISE_FRACTION = 0.2
BATCH_TRACK_COUNT = 5000  # Limits the memory that generating the vectors adds to the measurement.


class SyntheticTracks(NamedTuple):
    """Tracks with their true people. Track ids are row indices."""

    observations: Observations
    person_ids: Ints
    cooccurrences: Ints  # (m, 2), ascending.


def generate_tracks(track_count: int, dimensions: int) -> SyntheticTracks:
    """Return `track_count` tracks with vectors of `dimensions`."""
    rng, person_count = np.random.default_rng(0), track_count // TRACKS_PER_PERSON
    popularity = 1 / np.arange(3, person_count + 3) ** 0.7
    person_ids = rng.choice(person_count, track_count, p=popularity / popularity.sum())
    is_singleton = rng.random(track_count) < SINGLETON_FRACTION
    person_ids[is_singleton] = person_count + np.arange(is_singleton.sum())
    has_high_noise = rng.random(track_count) < HIGH_NOISE_FRACTION
    noise = np.where(has_high_noise, rng.uniform(1, 2.5, track_count), rng.uniform(0.4, 0.8, track_count))
    vectors = normalize_l2(rng.standard_normal((person_ids.max() + 1, dimensions), np.float32))[person_ids]
    track_ids = np.arange(track_count)
    for batch in np.array_split(track_ids, max(track_count // BATCH_TRACK_COUNT, 1)):
        errors = normalize_l2(rng.standard_normal((len(batch), dimensions), np.float32))
        vectors[batch] = normalize_l2(vectors[batch] + np.sqrt(noise[batch, None]) * errors)
    pairs = track_ids[: track_count // 2 * 2].reshape(-1, 2)
    observations = create_observations(track_ids, vectors, noise.astype(np.float32), source_ids=track_ids // 2)
    return SyntheticTracks(observations, person_ids, pairs[person_ids[pairs[:, 0]] != person_ids[pairs[:, 1]]])


class SimulatedLibrary:
    """A learner on `tracks`, with the state that a library would store: labels, cluster ids and predictions."""

    def __init__(self, tracks: SyntheticTracks, space: EmbeddingSpace, use_hints: bool) -> None:
        self._tracks, self._space, self._use_hints = tracks, space, use_hints
        self._learner = create_learner("openset", space)
        self._labels: dict[int, TrackLabel] = {}
        self.predicted_ids = np.full(len(tracks.person_ids), NO_PERSON)

    def add_tracks(self, start_id: int, end_id: int) -> None:
        """Add the tracks from `start_id` up to `end_id`, and update the predictions."""
        self._load_tracks(start_id, end_id)
        self._update_predictions()

    def answer_question(self) -> None:
        """Rank ten questions, answer the first, and update the predictions."""
        track_id = self._learner.get_questions(10)[0].track_id
        self._labels[track_id] = TrackLabel(int(self._tracks.person_ids[track_id]))
        self._learner.set_label(track_id, self._labels[track_id])
        self._update_predictions()

    def restart_learner(self) -> None:
        """Load all tracks, their stored clusters and the labels into a new learner, and update the predictions."""
        self._learner = create_learner("openset", self._space)
        self._load_tracks(0, len(self.predicted_ids))
        for track_id, label in self._labels.items():
            self._learner.set_label(track_id, label)
        self._update_predictions()

    def _load_tracks(self, start_id: int, end_id: int) -> None:
        observations, person_ids, pairs = self._tracks
        self._learner.add_tracks(Observations(*(column[start_id:end_id] for column in observations[:-1])))
        self._learner.add_cooccurrences(pairs[slice(*np.searchsorted(pairs[:, 1], [start_id, end_id]))])
        if self._use_hints:
            for track_id in range(start_id + start_id % 2, end_id, 2):
                hint = Hint(int(person_ids[track_id]), TextType.FILE_NAME, track_id // 2, False)
                self._learner.set_hints(track_id // 2, [hint])

    def _update_predictions(self) -> None:
        changes = self._learner.update_predictions()
        self._tracks.observations.cluster_ids[changes.track_ids] = changes.cluster_ids
        self.predicted_ids[changes.track_ids] = changes.person_ids


def measure_learner(track_count: int, use_hints: bool) -> Row:
    """Time the clustering of `track_count` tracks, TRIAL_COUNT answers, TRIAL_COUNT more tracks, and a restart."""
    space = load_sface_space()
    tracks = generate_tracks(track_count + TRIAL_COUNT, space.dimensions)
    library = SimulatedLibrary(tracks, space, use_hints)
    clustering_s = measure_time(library.add_tracks, 0, track_count).cpu_s
    answer_times_s = [measure_time(library.answer_question).cpu_s for _ in range(TRIAL_COUNT)]
    new_track_ids = range(track_count, track_count + TRIAL_COUNT)
    add_times_s = [measure_time(library.add_tracks, track_id, track_id + 1).cpu_s for track_id in new_track_ids]
    previous_ids = library.predicted_ids.copy()
    restart_s = measure_time(library.restart_learner).cpu_s
    is_labeled = library.predicted_ids != NO_PERSON
    return [
        f"{track_count:,}",
        "yes" if use_hints else "no",
        f"{clustering_s:.1f} s",
        f"{format_median_and_p95_ms(answer_times_s)} / {1000 * max(answer_times_s):.0f} ms",
        f"{format_median_and_p95_ms(add_times_s)} ms",
        f"{restart_s:.2f} s",
        int((library.predicted_ids != previous_ids).sum()),
        f"{is_labeled.mean():.0%}",
        f"{(library.predicted_ids != tracks.person_ids)[is_labeled].mean():.2%}",
        f"{psutil.Process().memory_info().rss / 1e6:.0f} MB",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("track_counts", nargs="*", type=int, default=DEFAULT_TRACK_COUNTS)
    track_counts = parser.parse_args().track_counts
    measure_learner(5000, use_hints=True)  # Compiles the numba kernels.
    header = ["Tracks", "Hints", "Cluster all", "Answer: median / p95 / max", "Add one: median / p95", "Restart"]
    header += ["Labels changed by restart", "Labeled", "Error rate", "Memory"]
    print_table(header, (measure_learner(count, use_hints) for count in track_counts for use_hints in (False, True)))


if __name__ == "__main__":
    main()
