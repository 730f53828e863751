"""Shot boundary detection, compared with PySceneDetect, which `make benchmarks` installs."""

import importlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.common.ground_truth import DISSOLVE_FRAME_COUNTS, ensure_signer_montage
from benchmarks.common.measurement import measure_time, run_timed
from benchmarks.common.media import ensure_underexposed_video
from benchmarks.common.paths import DATA_DIRECTORY
from benchmarks.common.reporting import Row, print_table
from benchmarks.common.scan import run_scan
from streamer.media.chunks import plan_chunks
from streamer.media.decoder import ChunkReader
from streamer.vision.motion import AnalyzedFrame
from streamer.vision.shots import find_transitions
from tests.support.scoring import compute_cut_f1

BASELINE_DETECTORS = ("ContentDetector", "AdaptiveDetector", "HistogramDetector")


def detect_cuts(path: Path) -> list[float]:
    """Return the cut times of `path` in seconds. Like the baseline, this decodes but detects no faces."""
    frames = (frame for chunk in plan_chunks(path) for frame in ChunkReader(path, chunk))
    samples = ((frame.time_s, AnalyzedFrame.from_frame(frame).signature) for frame in frames)
    times_s, signatures = zip(*samples, strict=True)
    return [transition.cut_s for transition in find_transitions(np.array(times_s), np.array(signatures))]


def detect_baseline_cuts(detector_name: str, path: Path) -> list[float]:
    """Return the cut times of `path` in seconds, from the PySceneDetect class `detector_name` with its defaults."""
    scenedetect = importlib.import_module("scenedetect")
    return [start.seconds for start, _ in scenedetect.detect(str(path), getattr(scenedetect, detector_name)())[1:]]


def generate_cases() -> Iterator[tuple[str, Path, list[list[float]]]]:
    """Yield the name, the path and the true (start_s, end_s) transitions of each video."""
    for path in sorted((DATA_DIRECTORY / "shots").glob("*.mp4")):
        transitions = json.loads(path.with_suffix(".truth.json").read_text())["transitions"]
        yield path.stem.title(), path, transitions
        yield f"{path.stem.title()}, gain 1/8", ensure_underexposed_video(path, 1 / 8), transitions
    for name, frame_count in DISSOLVE_FRAME_COUNTS.items():
        montage = ensure_signer_montage(frame_count)
        yield name, montage.path, montage.transitions


def evaluate_video(name: str, path: Path, transitions: list[list[float]], detector_names: Sequence[str]) -> Row:
    """Return the F1 score and the CPU time of castlist and of each of `detector_names`."""
    results = [(run_scan(path).sources[0]["cuts_s"], measure_time(detect_cuts, path))]
    results += [run_timed(detect_baseline_cuts, detector_name, path) for detector_name in detector_names]
    cells = [f"{compute_cut_f1(cuts_s, transitions):.2f} ({timing.cpu_s:.1f} s)" for cuts_s, timing in results]
    return [name, len(transitions), *cells]


def main() -> None:
    detector_names: Sequence[str] = BASELINE_DETECTORS
    try:
        importlib.import_module("scenedetect")  # Before any timing.
    except ImportError:
        print("PySceneDetect is not installed, so its columns are omitted. `make benchmarks` installs it.\n")
        detector_names = ()
    rows = (evaluate_video(*case, detector_names) for case in generate_cases())
    print_table(["Video: F1 (CPU time)", "Transitions", "castlist", *detector_names], rows)


if __name__ == "__main__":
    main()
