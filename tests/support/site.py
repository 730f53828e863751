"""A running daemon with an authenticated HTTP client, for the web tests and benchmarks."""

from contextlib import ExitStack, contextmanager

import httpx2


class Site:
    """Starts a daemon on the library of `castlist`. `call` sends requests over ZeroMQ, and `http` over HTTP."""

    def __init__(self, castlist):
        self._castlist, self._exit_stack = castlist, ExitStack()
        self._start_daemon(port=0)
        self.library, self.token, self.url = castlist.library, self._daemon.token, self._daemon.endpoints["http"]
        self.login_url = f"{self.url}/?token={self.token}"
        headers = {"authorization": f"Bearer {self.token}"}
        self.http = httpx2.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        self.clip_id = None

    def _start_daemon(self, port):
        self._daemon = self._exit_stack.enter_context(self._castlist.start_daemon(http_port=port))
        self.call, self.wait_until_idle = self._daemon.call, self._daemon.wait_until_idle

    def close(self):
        self.http.close()
        self._exit_stack.close()

    @contextmanager
    def restart_daemon(self):
        """Stop the daemon on entry, and start it on the same port on exit."""
        self._exit_stack.close()
        try:
            yield
        finally:
            self._start_daemon(self.http.base_url.port)

    def index_clip(self, path):
        """Index the video at `path` and store its source id in `clip_id`."""
        self.clip_id = self.call("add", source=str(path))["source"]["id"]
        self.wait_until_idle()

    def find_true_name(self, track_id, ground_truth):
        """Return the person that `ground_truth` has in the middle box of the track, or None."""
        boxes = self.call("tracks", track=track_id, boxes=True)["tracks"][0]["boxes"]
        return ground_truth.find_person(*boxes[len(boxes) // 2])

    def answer_all_questions(self, ground_truth):
        while questions := self.call("questions")["questions"]:
            track_id = questions[0]["track"]
            if name := self.find_true_name(track_id, ground_truth):
                self.call("tag", track=track_id, name=name)
            else:
                self.call("not_a_face", track=track_id)

    def undo_all_answers(self):
        """Undo the active answers by id, since a plain `undo` stops at an erasure."""
        for entry in self.call("history", limit=1000)["answers"]:
            if entry["state"] == "active":
                self.call("undo", answer=entry["answer"])

    def remove_sources(self, excluded_id=None):
        if source_ids := [source["id"] for source in self.call("sources")["sources"] if source["id"] != excluded_id]:
            self.call("remove", source=source_ids)
