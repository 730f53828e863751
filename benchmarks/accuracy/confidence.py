"""Calibration of the confidence on real footage and on albums, and the false accept count.

It writes docs/images/reliability.png.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import beta

from benchmarks.common.albums import BACKGROUND_PERSON, generate_albums
from benchmarks.common.faces import load_faces
from benchmarks.common.footage import load_show
from benchmarks.common.interview import generate_tasks, load_learner, run_interview
from benchmarks.common.packs import load_sface_space
from benchmarks.common.paths import IMAGES_DIRECTORY
from benchmarks.common.reporting import print_table
from benchmarks.common.simulation import FixedSpaceSession, create_observations
from benchmarks.training.sface_space import train_held_out_space
from models.arrays import Bools, Doubles, Floats, Ints
from models.learning.interface import NamedBy, TrackLabel
from models.learning.registry import create_learner
from models.openset.config import DEFAULT_MIN_CONFIDENCE

ALBUM_SEEDS = range(20)
BIN_EDGES = np.array([0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0001])
MIN_QUESTION_GAIN = 1.5  # Excludes clusters of one face.
IMPOSTOR_SEEDS = range(10)
IMPOSTOR_COUNT = 900
IMPOSTOR_BATCH_COUNT = 30


def collect_show_predictions() -> tuple[Floats, Bools]:
    """Return the confidence (n,) and correctness (n,) of the inferred labels after one answer per person."""
    results = []
    for task in generate_tasks():
        if task.mode == "everyone":
            production, space = load_show(task.show_name), train_held_out_space(task.show_name)
            learner = load_learner(production, space, min_confidence=BIN_EDGES[0])
            results.append(run_interview(task, production, learner))
    confidence = np.concatenate([result.confidence for result in results])
    return confidence, np.concatenate([result.is_correct for result in results])


def collect_album_predictions() -> tuple[Floats, Bools]:
    """Return the same for all albums, after an answer for every cluster of at least two faces."""
    space, confidence, is_correct = load_sface_space(), [], []
    for seed in ALBUM_SEEDS:
        for _, album in generate_albums(seed):
            session = FixedSpaceSession(album, space, min_confidence=BIN_EDGES[0])
            while (questions := session.learner.get_questions(1)) and questions[0].gain > MIN_QUESTION_GAIN:
                session.answer_question(questions[0].track_id)
            is_inferred = (session.named_by == NamedBy.MODEL) & (album.person_ids != BACKGROUND_PERSON)
            confidence.append(session.confidence[is_inferred])
            is_correct.append((session.predicted_ids == album.person_ids)[is_inferred])
    return np.concatenate(confidence), np.concatenate(is_correct)


def count_false_accepts(degraded: bool, portrait_count: int, seed: int) -> int:
    """Label one of `portrait_count` portraits of a person, and count the impostors that receive the same label.

    The impostors are one portrait each of IMPOSTOR_COUNT other people. LFW has that many only with the calibration
    split, so they include it.
    """
    rng, space, faces = np.random.default_rng(seed), load_sface_space(), load_faces("lfw", degraded)
    faces = faces.select_rows(faces.is_detected_subject)
    names, counts = np.unique(faces.person_names[~faces.is_calibration], return_counts=True)
    name, order = rng.choice(names[counts >= portrait_count]), rng.permutation(len(faces.person_names))
    genuine_rows = order[faces.person_names[order] == name][:portrait_count]
    impostor_rows = order[faces.person_names[order] != name]
    impostor_rows = impostor_rows[np.unique(faces.person_names[impostor_rows], return_index=True)[1]][:IMPOSTOR_COUNT]
    learner, track_count = create_learner("openset", space), 0
    predicted_ids: dict[int, int] = {}
    for rows in (genuine_rows, *np.array_split(rng.permutation(impostor_rows), IMPOSTOR_BATCH_COUNT)):
        track_ids = track_count + np.arange(len(rows))
        track_count += len(rows)
        vectors, noise = space.pool_embeddings(faces.embeddings[rows], faces.quality[rows], np.arange(len(rows)))
        learner.add_tracks(create_observations(track_ids, vectors, noise, source_ids=track_ids))
        learner.set_label(0, TrackLabel(person_id=0))
        changes = learner.update_predictions()
        predicted_ids.update(zip(changes.track_ids.tolist(), changes.person_ids.tolist(), strict=True))
    return sum(person_id == 0 for track_id, person_id in predicted_ids.items() if track_id >= portrait_count)


def plot_reliability(axes: Axes, mean_confidence: Doubles, correct_counts: Doubles, counts: Ints) -> None:
    """Draw the reliability diagram of the bins on `axes`, with 95% Jeffreys intervals."""
    accuracy = correct_counts / counts
    lower, upper = beta.ppf([[0.025], [0.975]], correct_counts + 0.5, counts - correct_counts + 0.5)
    errors = np.maximum([accuracy - lower, upper - accuracy], 0)
    axes.plot([0.5, 1], [0.5, 1], color="0.6", linewidth=1, label="perfect calibration")
    axes.errorbar(mean_confidence, accuracy, errors, fmt="o", capsize=3, label="measured, 95% interval")
    axes.axvline(DEFAULT_MIN_CONFIDENCE, color="0.6", linestyle=":", label="labeling threshold")


def report_reliability() -> None:
    """Print and plot the accuracy in each confidence bin that is not empty."""
    predictions = {"Real footage": collect_show_predictions(), "Photo albums": collect_album_predictions()}
    figure, rows = Figure((9, 4), layout="constrained"), []
    for axes, (name, (confidence, is_correct)) in zip(
        figure.subplots(ncols=len(predictions), sharey=True), predictions.items(), strict=True
    ):
        counts, confidence_sums, correct_counts = (
            np.histogram(confidence, BIN_EDGES, weights=weights)[0]
            for weights in (None, confidence.astype(np.float64), is_correct.astype(np.float64))
        )
        edges, counts, confidence_sums, correct_counts = (
            column[counts > 0] for column in (BIN_EDGES[:-1], counts, confidence_sums, correct_counts)
        )
        plot_reliability(axes, confidence_sums / counts, correct_counts, counts)
        axes.set(xlabel="Confidence", title=f"{name}: {len(confidence):,} labels")
        bins = zip(edges, counts, confidence_sums / counts, correct_counts / counts, strict=True)
        rows += [[name, edge, count, f"{mean:.1%}", f"{accuracy:.1%}"] for edge, count, mean, accuracy in bins]
    figure.axes[0].set(ylabel="Accuracy")
    figure.axes[-1].legend(loc="lower right")
    figure.savefig(IMAGES_DIRECTORY / "reliability.png", dpi=100)
    print_table(["Data", "Confidence from", "Predictions", "Mean confidence", "Accuracy"], rows)


def report_false_accepts() -> None:
    """Print the mean and the maximum of `count_false_accepts` over IMPOSTOR_SEEDS."""
    rows = []
    for degraded in (False, True):
        for portrait_count in (1, 10, 50):
            counts = [count_false_accepts(degraded, portrait_count, seed) for seed in IMPOSTOR_SEEDS]
            rows.append([degraded, portrait_count, np.mean(counts), max(counts)])
    header = ["Degraded", "Portraits of the labeled person", f"False accepts of {IMPOSTOR_COUNT}: mean", "Maximum"]
    print_table(header, rows)


def main() -> None:
    report_reliability()
    print()
    report_false_accepts()


if __name__ == "__main__":
    main()
