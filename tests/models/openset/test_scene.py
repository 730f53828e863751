"""The scene prior: clothing attaches a doubtful face to a person nearby, and never outweighs a face."""

import numpy as np
import pytest

from models.learning.interface import CLOTHING_REGION_COUNT, NO_PERSON
from models.openset.scene import compute_clothing_features
from tests.support.population import INCREMENTAL_OPTIONS, Appearance, LearnerHarness

ADA, BEN = 1, 2
VIDEO_ID, OTHER_VIDEO_ID = 7, 8
DOUBTFUL_COSINE, POOR_NOISE = 0.16, 8.0


class Scene:
    """Ada and Ben, each labeled in the library and seen once in one video, among unrelated tracks."""

    def __init__(self, harness):
        self.harness = harness
        self.ada, self.ben = harness.sample_person(), harness.sample_person()
        self.red, self.blue = harness.sample_clothing(), harness.sample_clothing()
        for _ in range(30):
            harness.add_tracks(harness.sample_person())
        harness.apply_label(harness.add_tracks(self.ada, 30)[0], ADA)
        harness.apply_label(harness.add_tracks(self.ben, 30)[0], BEN)

    def add_cast(self, ada_clothing, ben_clothing):
        """Add a clear track of each at the start of the video, and return Ada's id."""
        (ada_id,) = self.harness.add_tracks(self.ada, 1, 0.6, VIDEO_ID, Appearance(VIDEO_ID, 0, 2, ada_clothing))
        self.harness.add_tracks(self.ben, 1, 0.6, VIDEO_ID, Appearance(VIDEO_ID, 3, 5, ben_clothing))
        return ada_id

    def predict_track(self, clothing, *, cosine=DOUBTFUL_COSINE, noise=POOR_NOISE, start_s=10, scope_id=VIDEO_ID):
        """Add a track at `cosine` to Ada, and return its predicted person."""
        appearance = Appearance(scope_id, start_s, start_s + 2, clothing)
        self.track_id = self.harness.add_track_at_cosine(self.ada, cosine, noise, scope_id, appearance)
        self.harness.update_predictions()
        return self.harness.predictions[self.track_id]["person_ids"]


@pytest.fixture(params=[{}, INCREMENTAL_OPTIONS], ids=["exact", "incremental"])
def scene(request):
    return Scene(LearnerHarness(**request.param))


def test_matching_clothing_labels_a_doubtful_face_also_after_a_restart(scene):
    scene.add_cast(scene.red, scene.blue)
    assert scene.predict_track(scene.red) == ADA
    scene.harness.restart_learner()
    assert scene.harness.get_people([scene.track_id]) == {ADA}


@pytest.mark.parametrize("options", [{"start_s": 100}, {"scope_id": OTHER_VIDEO_ID}, {"start_s": 1}], ids=str)
def test_clothing_counts_only_in_the_scene_and_not_beside_its_wearer(scene, options):
    scene.add_cast(scene.red, scene.blue)
    assert scene.predict_track(scene.red, **options) == NO_PERSON


def test_uniform_does_not_label_a_doubtful_face(scene):
    scene.add_cast(scene.red, scene.red)
    assert scene.predict_track(scene.red) == NO_PERSON


def test_footage_without_color_does_not_label_a_doubtful_face(scene):
    no_clothing = Appearance().clothing
    scene.add_cast(no_clothing, no_clothing)
    assert scene.predict_track(no_clothing) == NO_PERSON


def test_costume_change_does_not_unlabel_a_face(scene):
    scene.add_cast(scene.red, scene.blue)
    assert scene.predict_track(scene.harness.sample_clothing(), cosine=0.36) == ADA


def test_face_outweighs_the_costume_of_another_person(scene):
    scene.add_cast(scene.red, scene.blue)
    assert scene.predict_track(scene.blue, cosine=0.6, noise=1.5) == ADA
    assert scene.predict_track(scene.red, cosine=0.05, noise=1.5, start_s=20) == NO_PERSON


def test_recognizable_stranger_in_the_uniform_of_the_only_other_person_stays_unlabeled(scene):
    scene.harness.add_tracks(scene.ada, 1, 0.6, VIDEO_ID, Appearance(VIDEO_ID, 0, 2, scene.red))
    assert scene.predict_track(scene.red, cosine=0.19, noise=3.9) == NO_PERSON


def test_prior_follows_the_arrival_and_removal_of_a_neighbor(scene):
    assert scene.predict_track(scene.red) == NO_PERSON
    ada_id = scene.add_cast(scene.red, scene.blue)
    scene.harness.update_predictions()
    assert scene.harness.get_people([scene.track_id]) == {ADA}
    scene.harness.remove_tracks([ada_id])
    scene.harness.update_predictions()
    assert scene.harness.get_people([scene.track_id]) == {NO_PERSON}


def test_clothing_features_match_reference():
    harness = LearnerHarness()
    clothing = np.array([Appearance().clothing, *(harness.sample_clothing() for _ in range(9))])
    first_rows, second_rows = np.triu_indices(len(clothing), 1)
    regions = clothing.reshape(len(clothing), CLOTHING_REGION_COUNT, -1) / 255
    features, is_present = compute_clothing_features(clothing, first_rows, second_rows)
    assert features == pytest.approx(np.log(1 - (regions[first_rows] * regions[second_rows]).sum(axis=2)), abs=1e-4)
    assert is_present.tolist() == (first_rows != 0).tolist()
