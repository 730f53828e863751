"""Kills a daemon at random times while it indexes and stores answers."""

import threading
import time
from collections import Counter
from contextlib import suppress

import psutil

from streamer.errors import DaemonGoneError
from tests.support.daemon import wait_until
from tests.support.processes import has_exited

ANSWER_INTERVAL_S = 0.02


class CrashInjector:
    """Runs daemons on `source_directory`, sends them random writes, and kills them with SIGKILL."""

    def __init__(self, castlist, source_directory, rng):
        self.castlist, self.source_directory, self.rng = castlist, source_directory, rng
        self.answer_count = self.lost_answer_count = self.indexing_kill_count = 0
        self._active_tags, self._undone_tags = {}, {}  # (track id, name) by answer id, in ascending order.
        self._pending_write = None  # (op, fields). It may have been committed without a reply.
        self._last_seq = 0

    def count_lost_answers(self, daemon):
        """Repeat the unacknowledged write, and add the answers that are lost or doubled to `lost_answer_count`."""
        if self._pending_write:
            self._send_pending_write(daemon)
        tracks = daemon.client.tracks()
        stored_names = {track["id"]: track["person"] for track in tracks if track["named_by"] == "answer"}
        self.lost_answer_count += len(dict(self._active_tags.values()).items() ^ stored_names.items())
        status = daemon.call("status")
        self.lost_answer_count += abs(status["answers"] - len(self._active_tags))
        assert status["seq"] >= self._last_seq

    def run_until_killed(self, max_uptime_s):
        """Start a daemon, send it answers, kill it within `max_uptime_s`, and wait until its workers exit."""
        with self.castlist.start_daemon(self.source_directory) as daemon:
            self.count_lost_answers(daemon)
            daemon.call("questions")  # Loads the learner, so that the first answer is not delayed.
            workers, is_indexing = [], True

            def kill_daemon():
                workers.extend(psutil.Process(daemon.process.pid).children())
                daemon.process.kill()

            timer = threading.Timer(self.rng.uniform(0, max_uptime_s), kill_daemon)
            timer.start()
            with suppress(DaemonGoneError):
                while True:
                    status = daemon.call("status")
                    is_indexing, self._last_seq = not status["idle"], status["seq"]
                    self._send_random_write(daemon)
            timer.join()
            self.indexing_kill_count += is_indexing
        wait_until(lambda: all(has_exited(worker.pid) for worker in workers), "the workers to exit", timeout_s=30)

    def _send_random_write(self, daemon):
        track_ids = [track["id"] for track in daemon.client.tracks()]
        time.sleep(ANSWER_INTERVAL_S)
        op = self.rng.choice(["tag", "undo", "redo", "remove"], p=[0.7, 0.15, 0.1, 0.05])
        answer_ids = list({"undo": self._active_tags, "redo": self._undone_tags}.get(op, ()))
        if op == "remove":  # It erases no answer, but redacts the stored replies and rewrites the database.
            (directory := self.castlist.library.with_name("empty")).mkdir(exist_ok=True)
            daemon.call("remove", source=daemon.call("add", source=str(directory))["source"]["id"])
            return
        if answer_ids:
            fields = {"answer": int(self.rng.choice(answer_ids))}
        elif track_ids:
            op, fields = "tag", {"track": int(self.rng.choice(track_ids)), "name": f"Person {self.rng.integers(20)}"}
        else:
            return
        identity = {"client": f"Client {self.rng.integers(3)}", "request_id": self.answer_count}
        self._pending_write = str(op), fields | identity
        self._send_pending_write(daemon)

    def _send_pending_write(self, daemon):
        op, fields = self._pending_write
        answer_id = daemon.call(op, **fields)["answer"]
        if op == "undo":
            self._undone_tags[answer_id] = self._active_tags.pop(answer_id)
        elif op == "redo":
            self._active_tags[answer_id] = self._undone_tags.pop(fields["answer"])
        else:
            self._active_tags[answer_id] = fields["track"], fields["name"]
        self._pending_write = None
        self.answer_count += 1


def summarize_extraction(sources):
    """Return the cuts and the multiset of track boxes of exported `sources`, by path, without ids and names."""
    return {
        source["path"]: (source["cuts_s"], Counter(str(track["boxes"]) for track in source["tracks"]))
        for source in sources
    }
