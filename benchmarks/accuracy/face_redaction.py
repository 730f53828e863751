"""Redacts real footage, and tries to recognize the covered people in every frame of the output with OpenCV."""

import functools
import json
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common.ground_truth import Appearance, load_sitcom_appearances
from benchmarks.common.libraries import open_service
from benchmarks.common.paths import CACHE_DIRECTORY, DATA_DIRECTORY, MODELS_DIRECTORY, SITCOM_PATH
from benchmarks.common.reporting import Row, print_table
from models.boxes import interpolate_boxes
from streamer.export.face_redaction.export import export_redaction
from streamer.service.dispatcher import Service
from streamer.workers.main import NICENESS
from tests.support.daemon import Castlist
from tests.support.redaction_audit import audit_redaction

OUTPUT_DIRECTORY = CACHE_DIRECTORY / "redaction"
PORTAL_PATH = DATA_DIRECTORY / "shows" / "portal" / "P2E_S5_C1.mp4"
TRUTH_MARGIN_S = 0.3  # The ground truth has a box only every few frames.


def find_person(appearances: list[Appearance], time_s: float, *box: float) -> str | None:
    """Return the person whose ground-truth box contains the center of `box` and is nearest to it, or None."""
    center, candidates = np.add(box[:2], np.divide(box[2:], 2)), []
    for appearance in appearances:
        boxes = appearance["boxes"]
        if (distance_s := max(0, boxes[0][0] - time_s, time_s - boxes[-1][0])) <= TRUTH_MARGIN_S:
            [truth] = interpolate_boxes(np.array(boxes), np.array([time_s]))
            if (offset := np.abs((center - truth[:2]) / truth[2:] - 0.5).max()) <= 0.5:
                candidates.append((distance_s, offset, appearance["person"]))
    return min(candidates)[2] if candidates else None


def name_people(service: Service, appearances: list[Appearance]) -> list[str]:
    """Answer for each person's longest track, and return the names by decreasing screen time."""
    screen_time_s: Counter[str] = Counter()
    for track in sorted(service.call("tracks", boxes=True)["tracks"], key=lambda row: row["start_s"] - row["end_s"]):
        if name := find_person(appearances, *track["boxes"][len(track["boxes"]) // 2]):
            if name not in screen_time_s:
                service.call("tag", track=track["id"], name=name)
            screen_time_s[name] += track["end_s"] - track["start_s"]
    return [name for name, _ in screen_time_s.most_common()]


def redact_video(path: Path, mode: str, appearances: list[Appearance]) -> list[str]:
    """Keep or cover every second person of `appearances`, and return all names. Without any, cover everyone."""
    library = OUTPUT_DIRECTORY / path.stem
    Castlist(library, models=MODELS_DIRECTORY).run("scan", path)
    with open_service(library) as service:
        names = name_people(service, appearances)
        plan = service.call("redaction_plan", source=str(path), **{mode: names[::2]})
        export_redaction(service.call, plan, OUTPUT_DIRECTORY / path.name)
    return names


def audit_video(path: Path, mode: str, appearances: list[Appearance], names: list[str]) -> Row:
    """Audit the output of `redact_video`, and print each match of a covered person to standard error."""
    cv2.setNumThreads(1)
    visible = names[::2] if mode == "keep" else names[1::2]
    find_truth = functools.partial(find_person, appearances) if appearances else lambda *_: "anyone"
    audit = audit_redaction(path, OUTPUT_DIRECTORY / path.name, MODELS_DIRECTORY, find_truth, visible)
    for probe, similarity in audit.leaks:
        print(path.name, probe.frame_index, probe.method, probe.person, f"{similarity:.3f}", file=sys.stderr)
    selection = f"`--{mode}` {len(names[::2])} of {len(names)}" if names else "Everyone covered"
    rates = f"{audit.control_rate:.0%}", f"{audit.visible_rate:.0%}" if visible else ""
    counts = audit.frame_count, audit.probe_count, audit.blank_match_count, len(audit.leaks)
    return path.name, selection, *counts, *rates


def main() -> None:
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    portal_appearances = json.loads(PORTAL_PATH.with_name("truth.json").read_text())[PORTAL_PATH.name]["tracks"]
    cases = [(PORTAL_PATH, "cover", portal_appearances), (SITCOM_PATH, "keep", load_sitcom_appearances())]
    cases += [(path, "keep", []) for path in sorted(SITCOM_PATH.parent.glob("*.mp4")) if path != SITCOM_PATH]
    header = ("Video", "Selection", "Frames", "Probes", "Blank matches", "Recognized", "Control", "Others visible")
    with ProcessPoolExecutor(initializer=os.nice, initargs=(NICENESS,)) as pool:
        futures = [pool.submit(audit_video, *case, redact_video(*case)) for case in cases]
        print_table(header, (future.result() for future in futures))


if __name__ == "__main__":
    main()
