import pytest

from streamer.packs.classic import DESCRIPTORS


@pytest.mark.parametrize("descriptor", DESCRIPTORS[:2])
def test_one_label_per_person_names_all_demo_clip_tracks(castlist, demo_video, descriptor):
    path, ground_truth = demo_video
    castlist.run("scan", path, pack="classic", descriptor=descriptor, models=None)
    tracks = castlist.export_sources()[0]["tracks"]
    expected_names = {track["id"]: ground_truth.find_person(*track["boxes"][0]) for track in tracks}
    for name, track_id in {name: track_id for track_id, name in expected_names.items()}.items():
        castlist.run("tag", track_id, name)
    assert len(expected_names) >= 6
    assert len(set(expected_names.values())) == 2
    assert {track["id"]: track["person"] for track in castlist.export_sources()[0]["tracks"]} == expected_names
