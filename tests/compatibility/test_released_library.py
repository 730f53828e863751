"""A library written by release 0.2.0 reads, accepts answers and resumes its scan as it did in that release.

The upgrade regroups it, so the predictions of the model and the groups may differ. Nothing else may.
"""

import numpy as np
import pytest

from tests.compatibility.released_library import (
    PACK_SETTINGS,
    read_expected_reports,
    record_resumed_scan,
    record_stored_state,
)

# Absolute tolerances by field, for values that are computed again and so vary with the CPU and the library versions.
SCAN_TOLERANCES = {"start_s": 0.13, "end_s": 0.13, "cuts_s": 0.05, "mean_box": 0.02}
# Of the modes all, any, only and none. The release's totals differ, because its ranges did not reach the cuts.
SEARCH_TOTALS_S = [
    *(7.96, 7.96, 5.85, 5.82),  # Eileen
    *(10.04, 10.04, 7.82, 3.85),  # Grace
    *(2.0, 16.0, 2.0, 0.0),  # Both
    *(10.04, 10.04, 7.82, 3.85),  # The name that was merged into Grace
]
STORED_SECTIONS = ("check", "sources", "exclusions", "names", "constraints", "crops", "events")


def list_differences(actual, expected, tolerances, path="", tolerance=1e-9):
    """Return the paths at which `actual` differs from `expected`. Any dict but `track_names` may gain keys."""
    if isinstance(expected, dict) and isinstance(actual, dict) and not path.endswith(".track_names"):
        return [
            difference
            for key, value in expected.items()
            for difference in list_differences(
                actual.get(key, "<missing>"), value, tolerances, f"{path}.{key}", tolerances.get(key, tolerance)
            )
        ]
    if isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        return [
            difference
            for index, pair in enumerate(zip(actual, expected, strict=True))
            for difference in list_differences(*pair, tolerances, f"{path}[{index}]", tolerance)
        ]
    is_equal = actual == (pytest.approx(expected, abs=tolerance) if isinstance(expected, float) else expected)
    return [] if is_equal else [f"{path}: expected {expected!r}, got {actual!r}"]


def assert_matches(actual, expected, tolerances=None):
    differences = list_differences(actual, expected, tolerances or {})
    assert not differences, "\n".join(differences[:20])


def omit_fields(value, names):
    """Return `value` without the dict keys `names`, at any depth."""
    if isinstance(value, dict):
        return {key: omit_fields(item, names) for key, item in value.items() if key not in names}
    return [omit_fields(item, names) for item in value] if isinstance(value, list) else value


def omit_predictions(report):
    """Return the sections of `report` that mix stored data with predictions, without the predictions."""

    def omit_from_tracks(tracks):
        return [
            omit_fields(track, ["group"])
            if track["named_by"] == "answer"
            else omit_fields(track, ["group", "confidence"]) | {"person": None, "named_by": None}
            for track in tracks
        ]

    return {
        "status": omit_fields(report["status"], ["named_tracks"]),
        "tracks": omit_from_tracks(report["tracks"]),
        "export": [source | {"tracks": omit_from_tracks(source["tracks"])} for source in report["export"]["sources"]],
        "people": sorted(person["name"] for person in report["people"][0]["people"]),
    }


def assert_no_name_is_contradicted(tracks, expected_tracks):
    assert [track["id"] for track in tracks] == [track["id"] for track in expected_tracks]
    for track, expected_track in zip(tracks, expected_tracks, strict=True):
        assert len({track["person"], expected_track["person"]} - {None}) <= 1


def summarize_scan(video):
    """Return the cuts and track geometry of an export record, in an order that is independent of track ids."""
    tracks = [
        {
            "start_s": track["start_s"],
            "end_s": track["end_s"],
            "mean_box": np.mean([track["boxes"][0][1:], track["boxes"][-1][1:]], axis=0).tolist(),
        }
        for track in video["tracks"]
    ]
    tracks.sort(key=lambda track: (round(track["start_s"]), track["mean_box"][0]))
    return {"state": video["state"], "cuts_s": video["cuts_s"], "tracks": tracks}


@pytest.fixture(scope="module", params=PACK_SETTINGS)
def variant(request):
    if request.param == "sface":
        request.getfixturevalue("model_directory")
    return request.param


@pytest.fixture(scope="module")
def expected(variant):
    return read_expected_reports(variant)


@pytest.fixture(scope="module")
def stored(make_castlist, variant, tmp_path_factory):
    return record_stored_state(make_castlist, variant, tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="module")
def resumed(make_castlist, variant, tmp_path_factory):
    return record_resumed_scan(make_castlist, variant, tmp_path_factory.mktemp("resumed"))


@pytest.mark.parametrize("section", STORED_SECTIONS)
def test_contents_match_release(stored, expected, section):
    assert_matches(stored[section], expected["stored"][section])


def test_contents_match_release_except_for_predictions(stored, expected):
    assert_matches(omit_predictions(stored), omit_predictions(expected["stored"]))


def test_regrouping_names_at_least_as_many_tracks(stored, expected):
    assert_no_name_is_contradicted(stored["tracks"], expected["stored"]["tracks"])
    assert stored["status"]["named_tracks"] >= expected["stored"]["status"]["named_tracks"]


def test_searches_find_what_the_names_imply(stored):
    """Every library has the same media and answers, and the release named all their tracks with sface."""
    expected_report = read_expected_reports("sface")["stored"]
    # The release ended a range at its last box, one frame before this cut.
    assert stored["together"]["pairs"] == [pair | {"together_s": 2.0} for pair in expected_report["together"]["pairs"]]
    assert [result["total_s"] for result in stored["search"]] == SEARCH_TOTALS_S


def test_new_answers_apply_to_stored_tracks(stored, expected):
    assert_matches(stored["new_answers"], expected["stored"]["new_answers"])
    assert_matches(stored["undo_new_answers"], expected["stored"]["undo_new_answers"])


def test_every_stored_answer_can_be_undone(stored, expected):
    assert_matches(stored["undo_stored_answers"], expected["stored"]["undo_stored_answers"])
    assert stored["undo_stored_answers"][-1]["answer_count"] == 0
    assert stored["final_check"]["problems"] == []


def test_interrupted_scan_resumes_from_checkpoint(resumed, expected):
    remaining_s = (1 - expected["checkpoint_progress"]) * resumed["video"]["duration_s"]
    assert resumed["indexed_s"] == pytest.approx(remaining_s, abs=0.1)
    assert resumed["source_states"] == expected["resumed"]["source_states"]
    assert resumed["check"]["problems"] == []


def test_resumed_scan_matches_uninterrupted_scan(resumed, expected):
    assert_matches(summarize_scan(resumed["video"]), summarize_scan(expected["uninterrupted"]), SCAN_TOLERANCES)


def test_stored_answers_name_new_faces(resumed, expected, variant):
    tracks, expected_tracks = resumed["video"]["tracks"], expected["resumed"]["video"]["tracks"]
    assert_no_name_is_contradicted(tracks, expected_tracks)
    assert resumed["photo_search"]["faces"] == expected["resumed"]["photo_search"]["faces"]
    if variant == "sface":
        assert [track["person"] for track in tracks] == [track["person"] for track in expected_tracks]
        assert resumed["photo_search"] == expected["resumed"]["photo_search"]
