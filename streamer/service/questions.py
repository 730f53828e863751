"""The handler of `questions`."""

import time
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np

from models.learning.interface import LabelQuery
from streamer.library import history, questions, sources, tracks
from streamer.library.database import Database, Transaction
from streamer.protocol import replies, requests
from streamer.protocol.names import compute_name_key
from streamer.recognition.predictor import Predictor
from streamer.recognition.questions import serialize_question
from streamer.service.locator import SourceLocator

LEASE_DURATION_S = 120.0
# A skipped group is asked about last, until this many other answers have followed.
SKIP_DEFERRAL_ANSWERS = 5
_MAX_DEFERRED_TRACKS = 100
_MAX_LEASES = 64
# The learner may rank tracks that are no longer visible, so it is asked for this many more questions than requested.
_EXTRA_QUESTION_COUNT = 3


class _Lease(NamedTuple):
    track_ids: list[int]
    expires_at_s: float


def _get_group_ids(tx: Transaction, track_ids: list[int]) -> dict[int, int | None]:
    return {track_id: prediction.group_id for track_id, prediction in tracks.get_predictions(tx, track_ids).items()}


@dataclass
class QuestionHandlers:
    """Selects the questions for one request from the learner's ranking. The library lock protects the leases."""

    database: Database
    locator: SourceLocator
    predictor: Predictor
    _leases: dict[str, _Lease] = field(default_factory=dict, init=False)  # By client key, oldest first.

    def get_questions(self, request: requests.GetQuestions) -> replies.Questions:
        """Return the `limit` questions with the highest expected gain, in the library or in `source`.

        A named client gets no question about a group that another one holds, and holds those that it gets.
        """
        within = None if request.source is None else self.locator.resolve_scope(request.source)
        with self.database.transaction(is_commit_optional=True) as tx:
            source_ids = None
            if within is not None:
                source_ids = np.array([source_id for source_id, _ in sources.list_media_paths(tx, within)], np.int64)
            learner = self.predictor.load_learner(tx)
            leased_ids = self._list_leased_ids(request.client) if request.client else []
            skipped_ids = history.list_recently_skipped_ids(
                tx, request.client, SKIP_DEFERRAL_ANSWERS, _MAX_DEFERRED_TRACKS
            )
            query_count = request.limit + len(leased_ids) + len(skipped_ids) + _EXTRA_QUESTION_COUNT
            queries = learner.get_questions(query_count, source_ids) if learner else []
            available = _select_queries(tx, queries, leased_ids, skipped_ids)
            selected = list(islice(filter(None, (serialize_question(tx, query) for query in available)), request.limit))
            if request.client and request.hold:
                track_ids = [question["track"] for question in selected]
                self._leases[compute_name_key(request.client)] = _Lease(track_ids, time.monotonic() + LEASE_DURATION_S)
            return replies.Questions(
                questions=selected,
                worth_asking=questions.has_high_gain_question(tx, None if within is None else queries),
                unnamed_people=learner.count_unlabeled_people(source_ids) if learner else 0,
                reserved=len(queries) - len(available),
            )

    def _list_leased_ids(self, client: str) -> list[int]:
        """End the lease of `client` and all expired ones, and return the tracks of the others."""
        self._leases.pop(compute_name_key(client), None)
        current = [(key, lease) for key, lease in self._leases.items() if lease.expires_at_s > time.monotonic()]
        self._leases = dict(current[-_MAX_LEASES:])
        return [track_id for lease in self._leases.values() for track_id in lease.track_ids]


def _select_queries(
    tx: Transaction, queries: list[LabelQuery], leased_ids: list[int], skipped_ids: list[int]
) -> list[LabelQuery]:
    """Drop the `queries` in the groups of `leased_ids`, and move those in the groups of `skipped_ids` to the end.

    `skipped_ids` is ordered latest first. The group that was skipped last comes last.
    """
    group_ids = _get_group_ids(tx, [query.track_id for query in queries] + leased_ids + skipped_ids)
    leased_groups = {group_ids.get(track_id) for track_id in leased_ids}
    deferral_ranks = {group_ids.get(track_id): rank for rank, track_id in enumerate(reversed(skipped_ids), 1)}
    available = [query for query in queries if group_ids.get(query.track_id) not in leased_groups]
    return sorted(available, key=lambda query: deferral_ranks.get(group_ids.get(query.track_id), 0))
