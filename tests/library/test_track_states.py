"""The state machine of a track."""

from itertools import product

from streamer.library import annotations, history, source_states, sources, track_states
from streamer.library.annotations import Annotation, AnnotationType
from tests.support.context import create_synthetic_track


def toggle_hidden(tx, source, track_id):
    if tx.fetch_value("SELECT hidden FROM tracks WHERE id = ?", track_id):
        annotations.undo_answer(tx, history.find_latest_action(tx, None).id)
    else:
        annotations.append_answer(tx, "not_a_face", [Annotation(track_id, AnnotationType.HIDE)])
    assert track_states.refresh_hidden(tx, [track_id]) == [track_id]


# Each transition, and the state that it leads to from each state that it changes.
TRANSITIONS = [
    (toggle_hidden, {}),
    (lambda tx, source, _: track_states.start_rescan(tx, source.id), {"current": "pending_rescan"}),
    (lambda tx, source, _: track_states.finish_rescan(tx, source.id), {"pending_rescan": "current"}),
    (lambda tx, _, track_id: track_states.mark_embedded(tx, [track_id]), {"pending_rescan": "current"}),
    (lambda tx, source, track_id: track_states.restore_tracks(tx, [track_id], source.id), {"archived": "current"}),
    (
        lambda tx, source, _: track_states.archive_tracks(tx, source),
        dict.fromkeys(["current", "pending_rescan", "superseded"], "archived"),
    ),
    (
        lambda tx, source, track_id: track_states.supersede_tracks(tx, [track_id], source.id),
        dict.fromkeys(["current", "pending_rescan", "archived"], "superseded"),
    ),
]


def test_visible_matches_state_and_hidden_after_any_three_transitions(database):
    with database.transaction() as tx:
        source = sources.get_source(tx, source_states.create_source(tx, "/v/a.mp4", "video", "done"))
        for sequence in product(TRANSITIONS, repeat=3):
            track_id = track_states.create_track(tx, source.id, create_synthetic_track())
            expected_state, expected_hidden = "current", False
            for transition, next_states in sequence:
                transition(tx, source, track_id)
                expected_state = next_states.get(expected_state, expected_state)
                expected_hidden ^= transition is toggle_hidden
                expected_visible = expected_state in ("current", "pending_rescan") and not expected_hidden
                rows = tx.fetch_all("SELECT state, hidden, visible FROM tracks")
                assert rows == [(expected_state, expected_hidden, expected_visible)]
            track_states.delete_tracks(tx, [track_id])
