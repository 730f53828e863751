"""The priority queue of files to scan. It stores only their order: the library's source states are authoritative."""

import heapq
import itertools
import threading
import time

_URGENT_PRIORITY, _NORMAL_PRIORITY = 0, 1


class FileQueue:
    """A thread-safe queue of source ids, each present at most once. First in, first out within a priority.

    Attributes:
        wake_event: Set by every push. The scheduler waits on it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_ids = itertools.count()
        self._ready_heap: list[tuple[int, int, int]] = []  # (priority, entry id, source id)
        self._delayed_heap: list[tuple[float, int, int]] = []  # (due time in seconds, entry id, source id)
        self._entry_id_by_source: dict[int, int] = {}  # Any other entry of a source is obsolete.
        self.wake_event = threading.Event()

    def __len__(self) -> int:
        return len(self._entry_id_by_source)

    def push(self, source_id: int, *, urgent: bool = False, delay_s: float = 0) -> None:
        """Enqueue `source_id`, replacing any previous entry. With `delay_s`, it becomes urgent after that delay."""
        with self._lock:
            entry_id = self._entry_id_by_source[source_id] = next(self._entry_ids)
            if delay_s > 0:
                heapq.heappush(self._delayed_heap, (time.monotonic() + delay_s, entry_id, source_id))
            else:
                priority = _URGENT_PRIORITY if urgent else _NORMAL_PRIORITY
                heapq.heappush(self._ready_heap, (priority, entry_id, source_id))
        self.wake_event.set()

    def retain(self, source_id: int) -> None:
        """Enqueue `source_id` unless it is queued already, in which case its position does not change."""
        if source_id not in self._entry_id_by_source:
            self.push(source_id)

    def pop(self) -> int | None:
        """Remove and return the next source id, or None if no entry is due."""
        with self._lock:
            while self._delayed_heap and self._delayed_heap[0][0] <= time.monotonic():
                # A delayed file was just written, so the user is probably waiting for it.
                _, entry_id, source_id = heapq.heappop(self._delayed_heap)
                heapq.heappush(self._ready_heap, (_URGENT_PRIORITY, entry_id, source_id))
            while self._ready_heap:
                _, entry_id, source_id = heapq.heappop(self._ready_heap)
                if self._entry_id_by_source.get(source_id) == entry_id:
                    del self._entry_id_by_source[source_id]
                    return source_id
        return None
