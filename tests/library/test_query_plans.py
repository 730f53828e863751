"""Queries that run per track, per file or per answer must not scan a table that grows with the library."""

import re

import pytest

from streamer.library import (
    annotations,
    constraints,
    features,
    hints,
    observations,
    people,
    queries,
    search,
    source_states,
    sources,
    track_states,
    tracks,
)
from streamer.library.database import Transaction
from streamer.library.search import CoverFilter, SearchScope
from tests.support.context import add_video

SOURCE = sources.SourceRow._make([None] * len(sources.SourceRow._fields))._replace(id=1, content_hash="hash")
# A scan of json_each reads only the parameter, and the partial indexes have few rows.
FULL_SCAN = re.compile(r"SCAN (?!json_each|requested VIRTUAL|CONSTANT ROW|.*(needing_embedding|partial_sources))")
# Only one value of `visible` exists in practice, so a search on that column alone reads every track.
VISIBLE_ONLY_SEARCH = "tracks_by_person (visible=?)"

CALLS = [
    (annotations.copy_annotations, 1, 2),
    (annotations.get_labels, [1]),
    (annotations.get_user_constraints,),
    (annotations.list_annotated_person_ids, [1]),
    (annotations.list_annotated_track_ids, [1]),
    (annotations.list_split_ancestors, [1]),
    (constraints.add_cooccurrences, 1, [1]),
    (constraints.get_learnable_pairs, [1]),
    (constraints.list_pairs_involving, [1]),
    (features.filter_without_face_features, [1]),
    (features.get_clothing, 1),
    (features.get_face_embeddings, [1]),
    (features.get_features, features.FACE, [1]),
    (features.list_crops, [1]),
    (features.list_face_samples, 1),
    (hints.delete_sidecar_fingerprints, 1),
    (hints.get_hints, [1]),
    (hints.get_sidecar_fingerprints, "/v/"),
    (hints.list_source_ids, [1]),
    (hints.list_speaker_origins, ["ada"]),
    (hints.list_speaker_texts, "/v/a.srt"),
    (hints.replace_texts, 1, {}),
    (observations.get_observations, [1]),
    (people.find_person_id, "Ada"),
    (queries.get_indexing_totals, ["/v"]),
    (queries.has_unfinished_sources,),
    (queries.list_source_tracks, [1]),
    (search.find_cover_track_id, 1, 0, 1, CoverFilter.from_people([1])),
    (search.compute_appearances, SearchScope(within="/v")),
    (search.find_people_ranges, SearchScope(within="/v"), [1], "only"),
    (search.list_person_pairs, 10, 1),
    (source_states.requeue_copies, 1),
    (sources.find_duplicate, "hash", 1),
    (sources.get_stored_files, "/v"),
    (sources.list_copies, 1),
    (sources.list_indexed_files, "/v", None, 10),
    (sources.serialize_source, 1),
    (track_states.archive_tracks, SOURCE),
    (track_states.refresh_hidden, [1]),
    (track_states.start_rescan, 1),
    (tracks.filter_unlabeled, [1]),
    (tracks.filter_visible, [1]),
    (tracks.get_predecessor_candidates, SOURCE, 0, 1),
    (tracks.get_visible_tracks, [1]),
    (tracks.group_by_source, [1]),
    (tracks.has_predecessors, SOURCE),
    (tracks.list_expired_ids, 0, 10),
    (tracks.list_ids_needing_embedding, [], 10),
    (tracks.list_obsolete_after_rescan, 1),
]


@pytest.fixture
def explain(context, monkeypatch):
    """Return a function that calls a query function and returns the steps of its query plans."""
    add_video(context, "/v/a.mp4", 2)
    steps = []
    execute = Transaction.execute

    def explain_and_execute(tx, sql, *parameters):
        steps.extend(row[-1] for row in execute(tx, f"EXPLAIN QUERY PLAN {sql}", *parameters))
        return execute(tx, sql, *parameters)

    def call(function, *arguments):
        with context.database.transaction() as tx:
            function(tx, *arguments)
        return steps

    monkeypatch.setattr(Transaction, "execute", explain_and_execute)
    return call


def find_full_scans(steps):
    assert steps
    # Merged people are few, and `people_by_merge` is a partial index.
    scans = [step for step in steps if FULL_SCAN.match(step) and "people_by_merge" not in step]
    return scans + [step for step in steps if VISIBLE_ONLY_SEARCH in step]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)
def test_query_uses_an_index(explain, call):
    assert find_full_scans(explain(*call)) == []


def test_full_scan_is_detected(explain):
    assert find_full_scans(explain(tracks.clear_clusters)) == ["SCAN tracks"]
