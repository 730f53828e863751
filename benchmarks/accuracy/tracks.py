"""Face tracks against ground truth, on a sitcom and on montages that provoke identity switches."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common.ground_truth import (
    DISSOLVE_FRAME_COUNTS,
    Appearance,
    ensure_signer_montage,
    load_sitcom_appearances,
)
from benchmarks.common.media import ensure_underexposed_video
from benchmarks.common.paths import SITCOM_PATH
from benchmarks.common.reporting import Row, print_table
from benchmarks.common.scan import run_scan
from tests.support.scoring import score_tracks


def generate_cases() -> Iterator[tuple[str, Path, list[Appearance]]]:
    """Yield the name, the path and the ground truth of each video."""
    appearances = load_sitcom_appearances()
    yield "Sitcom", SITCOM_PATH, appearances
    for divisor in (4, 8):
        yield f"Sitcom, gain 1/{divisor}", ensure_underexposed_video(SITCOM_PATH, 1 / divisor), appearances
    for name, frame_count in DISSOLVE_FRAME_COUNTS.items():
        montage = ensure_signer_montage(frame_count)
        yield name, montage.path, montage.appearances


def evaluate_video(name: str, path: Path, appearances: list[Appearance]) -> Row:
    """Scan `path`, and score its tracks against `appearances`."""
    score = score_tracks([np.array(track["boxes"]) for track in run_scan(path).sources[0]["tracks"]], appearances)
    recalls = f"{score.appearance_recall:.0%}", f"{score.time_recall:.0%}"
    return [name, len(appearances), score.track_count, *recalls, score.mixed_count, score.false_positive_count]


def main() -> None:
    header = ["Video", "True tracks", "Tracks", "Appearance recall", "Time recall", "Mixed", "False positives"]
    print_table(header, (evaluate_video(*case) for case in generate_cases()))


if __name__ == "__main__":
    main()
