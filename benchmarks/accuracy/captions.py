"""Name captions in broadcast frames, and the CPU time of the text gate on footage without text."""

import json
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.common.packs import resolve_sface_spec
from benchmarks.common.paths import CACHE_DIRECTORY, DATA_DIRECTORY, SITCOM_PATH
from benchmarks.common.reporting import Row, print_table
from models.boxes import compute_iou
from streamer.hints.name_matching import fold_text
from streamer.indexing.caption_jobs import CaptionFrame, read_captions
from streamer.media.chunks import plan_chunks
from streamer.media.decoder import ChunkReader
from streamer.packs.ocr_models import OcrModels, resolve_ocr_models
from streamer.vision.text_gate import TextGate
from streamer.workers.jobs import extract_chunk, probe_source, warm_up_pack
from tests.support.captions import ensure_ocr_models

CAPTIONS_DIRECTORY = DATA_DIRECTORY / "captions"
# The frames are numbered by broadcaster. No rule or threshold was chosen on these: WELT, BILD and ZDF.
HELD_OUT_RANGES = (range(175, 328), range(465, 567))
MIN_FACE_IOU = 0.3


def score_frame(path: Path, true_faces: list[dict], models: OcrModels) -> tuple[int, int]:
    """Return the numbers of correct and of wrong names that `path` gives with no name known."""
    spec = resolve_sface_spec()
    result = probe_source(path, spec).result
    assert result is not None
    faces = {index: tuple(tracklet.boxes[0, 1:]) for index, tracklet in enumerate(result.output.tracklets)}
    frames = [CaptionFrame(0, result.text_regions, faces)] if result.text_regions else []
    outcomes = [
        any(
            fold_text(face["name"]) == fold_text(caption.name)
            and compute_iou(np.array(face["box"]), np.array(faces[caption.track_id])) >= MIN_FACE_IOU
            for face in true_faces
        )
        for caption in read_captions(path, "photo", frames, models, spec) or ()
        if caption.is_plausible
    ]
    return outcomes.count(True), outcomes.count(False)


def evaluate_split(name: str, truth: dict[str, list[dict]], models: OcrModels) -> Row:
    """Score the frames of `truth`."""
    scores = [score_frame(CAPTIONS_DIRECTORY / file_name, faces, models) for file_name, faces in truth.items()]
    (correct_count, wrong_count), name_count = np.sum(scores, axis=0), sum(map(len, truth.values()))
    precision = correct_count / max(1, correct_count + wrong_count)
    return [
        name,
        len(truth),
        name_count,
        correct_count,
        wrong_count,
        f"{precision:.0%}",
        f"{correct_count / name_count:.0%}",
    ]


def measure_gate_cost() -> Row:
    """Return the CPU time of the gate and of all extraction on the sitcom, and the regions that passed the gate."""
    gate_s, observe_frames = 0.0, TextGate.observe_frames

    def observe_with_timing(gate: TextGate, frames: ChunkReader) -> object:
        nonlocal gate_s
        for frame in frames:
            start_s = time.process_time()
            list(observe_frames(gate, [frame]))
            gate_s += time.process_time() - start_s
            yield frame

    warm_up_pack(spec := resolve_sface_spec())
    start_s = time.process_time()
    with patch.object(TextGate, "observe_frames", observe_with_timing):
        region_count = sum(
            len(extract_chunk(SITCOM_PATH, spec, chunk).text_regions) for chunk in plan_chunks(SITCOM_PATH)
        )
    total_s = time.process_time() - start_s
    return [f"{gate_s:.3f}", f"{total_s:.2f}", f"{gate_s / total_s:.1%}", region_count]


def main() -> None:
    models = resolve_ocr_models(ensure_ocr_models(), CACHE_DIRECTORY, None)
    splits: dict[str, dict[str, list[dict]]] = {"Development": {}, "Held out": {}}
    for file_name, faces in json.loads((CAPTIONS_DIRECTORY / "truth.json").read_text()).items():
        is_held_out = any(int(Path(file_name).stem) in numbers for numbers in HELD_OUT_RANGES)
        splits["Held out" if is_held_out else "Development"][file_name] = faces
    header = ["Broadcasters", "Frames", "Names", "Correct", "Wrong", "Precision", "Recall"]
    print_table(header, (evaluate_split(name, truth, models) for name, truth in splits.items()))
    print()
    print_table(["Gate CPU (s)", "Extraction CPU (s)", "Share", "Regions"], [measure_gate_cost()])


if __name__ == "__main__":
    main()
