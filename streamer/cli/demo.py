"""The demo: indexes the demo clip, answers its questions from the ground truth, and prints who appears when."""

from functools import partial
from pathlib import Path

from streamer.cli.connection import open_library
from streamer.cli.indexing import run_with_indexer, wait_until_indexed
from streamer.cli.output import format_count, format_label_changes, format_time, print_output, print_table
from streamer.cli.prompt import draw_face
from streamer.demo_clip import GroundTruth, write_demo_clip
from streamer.errors import ConflictError
from streamer.protocol.replies import Call
from streamer.settings import Settings


def run_demo(settings: Settings) -> None:
    """Run the demo in `settings.library`, which must be new or belong to an earlier demo."""
    clip_path = settings.library.resolve() / "demo.mp4"
    _check_demo_library(settings, clip_path)
    ground_truth = write_demo_clip(clip_path)
    print_output(f"Made a clip of {ground_truth.duration_s:.0f} seconds from two public-domain portraits.")
    run_with_indexer(settings, partial(_index_and_label_clip, clip_path, ground_truth))


def _check_demo_library(settings: Settings, clip_path: Path) -> None:
    """Raise ConflictError if the demo would add its clip to a real library, or overwrite a user's file."""
    with open_library(settings, create=True) as connection:
        paths = [source["path"] for source in connection.call("sources", limit=2)["sources"]]
    if paths != [str(clip_path)] and (paths or clip_path.exists()):
        raise ConflictError("the demo needs a library of its own; leave --library out, or name a new folder")


def _index_and_label_clip(clip_path: Path, ground_truth: GroundTruth, call: Call) -> None:
    source_id = call("add", source=str(clip_path))["source"]["id"]
    wait_until_indexed(call, [str(clip_path)])
    [source] = call("export", source=source_id)["sources"]
    cut_count, track_count = len(source["cuts_s"]), len(source["tracks"])
    print_output(f"Found {format_count(cut_count, 'cut')} and {format_count(track_count, 'face track')}.")
    answer_count = _answer_questions(call, ground_truth)

    print()
    rows = [
        (format_time(track["start_s"]), format_time(track["end_s"]), track["person"], track["named_by"])
        for track in call("tracks")["tracks"]
    ]
    print_table(("from", "to", "person", "named by"), sorted(rows, key=str), "No faces were found.")
    print()
    status = call("status")
    answers, tracks = format_count(answer_count, "answer"), format_count(status["tracks"], "track")
    print_output(f"{answers} named {status['named_tracks']} of {tracks}.")


def _answer_questions(call: Call, ground_truth: GroundTruth) -> int:
    """Answer until every track is named or no question remains. Return the number of answers."""
    answer_count = 0
    while (status := call("status"))["named_tracks"] < status["tracks"]:
        if not (questions := call("questions")["questions"]):
            break
        question = questions[0]
        name = ground_truth.find_person(question["time_s"], *question["box"])
        print()
        draw_face(question["jpeg"])
        reply = call("tag", track=question["track"], name=name) if name else call("not_a_face", track=question["track"])
        exchange = f"Who is this, at {format_time(question['time_s'])}? {name or 'Not a face'}."
        print_output(f"{exchange} {format_label_changes(reply)}".strip())
        answer_count += 1
    return answer_count
