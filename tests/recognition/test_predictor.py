"""Predictions, and the learner's consistency with the library."""

import pytest

from streamer.library import people, tracks
from tests.support.context import add_video, create_synthetic_track, label_track


def get_predicted_names(context, track_ids):
    with context.database.transaction() as tx:
        context.predictor.load_learner(tx)
        return [track["person"] for track in tracks.get_visible_tracks(tx, track_ids)]


def test_label_propagates_to_the_same_person_and_is_published(context):
    _, ada_ids = add_video(context, "/v/a.mp4", 4, person_seed=1)
    _, other_ids = add_video(context, "/v/b.mp4", 4, person_seed=2)
    received_events = []
    context.events.subscribe(received_events.append)
    assert label_track(context, ada_ids[0], "Ada") == (set(ada_ids), set())
    [changed] = [event for event in received_events if event["topic"] == "prediction.changed"]
    assert [track["person"] for track in changed["tracks"]] == ["Ada"] * 4 + [None] * 4
    [opened] = [event for event in received_events if event["topic"] == "question.opened"]
    assert opened["track"] in other_ids
    with context.database.transaction() as tx:
        match = context.predictor.match_face(tx, create_synthetic_track(person_seed=1, start_s=99).samples)
        assert people.find_name(tx, match.person_id) == "Ada"


def test_rollback_reverts_the_learner(context):
    _, track_ids = add_video(context, "/v/a.mp4", 4)
    label_track(context, track_ids[0], "Ada")
    with pytest.raises(KeyError), context.database.transaction():
        label_track(context, track_ids[0], "Grace")
        raise KeyError
    _, new_ids = add_video(context, "/v/b.mp4", 2)
    assert get_predicted_names(context, track_ids + new_ids) == ["Ada"] * 6
