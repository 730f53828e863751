"""Sends SIGKILL to the daemon at random times while it indexes and stores answers, and checks that nothing is lost."""

import argparse

import numpy as np

from benchmarks.common.libraries import create_temporary_library
from benchmarks.common.media import write_looped_video
from benchmarks.common.paths import DATA_DIRECTORY, SITCOM_PATH
from benchmarks.common.reporting import print_table
from tests.support.crash_injector import CrashInjector, summarize_extraction

MAX_UPTIME_S = 2.0
PHOTO_DIRECTORY = DATA_DIRECTORY / "photos"


def kill_until_indexed(injector: CrashInjector, max_kill_count: int) -> int:
    """Kill and restart the daemon until it is idle at a kill, then let it finish. Return the number of kills."""
    kill_count = 0
    while kill_count < max_kill_count and kill_count == injector.indexing_kill_count:
        injector.run_until_killed(MAX_UPTIME_S)
        kill_count += 1
    with injector.castlist.start_daemon() as daemon:
        daemon.wait_until_idle()
        injector.count_lost_answers(daemon)
    return kill_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    max_kill_count, rng = parser.parse_args().kills, np.random.default_rng(0)
    injectors, kill_count, mismatch_count = [], 0, 0
    with create_temporary_library() as reference:
        (video_directory := reference.library.with_name("videos")).mkdir()
        write_looped_video(SITCOM_PATH, video_directory / "long.mp4", 3)
        reference.run("scan", video_directory, PHOTO_DIRECTORY)
        expected = summarize_extraction(reference.export_sources())
        while kill_count < max_kill_count:
            with create_temporary_library() as castlist:
                castlist.run("scan", PHOTO_DIRECTORY)  # Provides tracks to label, however early the kill.
                injectors.append(CrashInjector(castlist, video_directory, rng))
                kill_count += kill_until_indexed(injectors[-1], max_kill_count - kill_count)
                mismatch_count += summarize_extraction(castlist.export_sources()) != expected
    columns = {
        "Kills": kill_count,
        "While indexing": sum(injector.indexing_kill_count for injector in injectors),
        "Answers acknowledged": sum(injector.answer_count for injector in injectors),
        "Answers lost": sum(injector.lost_answer_count for injector in injectors),
        "Libraries that differ from an uninterrupted scan": f"{mismatch_count} of {len(injectors)}",
    }
    print_table(list(columns), [list(columns.values())])


if __name__ == "__main__":
    main()
