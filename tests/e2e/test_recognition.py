"""Recognition of real faces through the installed command: poor faces, clothing, determinism and each learner."""

import shutil
from collections import defaultdict
from pathlib import Path

import pytest
from PIL import ExifTags, Image, ImageFilter

pytestmark = pytest.mark.usefixtures("model_directory")

RED, BLUE = (190, 30, 40), (30, 60, 190)
BLUR_PX = 5  # Leaves most faces detectable, and few recognizable.


@pytest.fixture(scope="module")
def portraits(data_directory):
    """Four photos of each of ten people, by name."""
    directories = (path for path in sorted((data_directory / "lfw").iterdir()) if len(list(path.iterdir())) >= 8)
    return {path.name: sorted(path.iterdir())[:4] for path, _ in zip(directories, range(10), strict=False)}


@pytest.fixture
def photo_directory(tmp_path):
    (directory := tmp_path / "photos").mkdir()
    return directory


def get_main_tracks(daemon):
    """Return the track with the largest box of each photo, by file stem."""
    return {
        Path(source["path"]).stem: max(source["tracks"], key=lambda track: track["boxes"][0][3])
        for source in daemon.call("export")["sources"]
        if source["tracks"]
    }


def copy_portraits(portraits, directory):
    for person_index, paths in enumerate(portraits.values()):
        for index, path in enumerate(paths):
            shutil.copy(path, directory / f"{person_index}-{index}.jpg")


def test_upside_down_photos_are_not_one_person(castlist, portraits, photo_directory):
    for person_index, paths in enumerate(portraits.values()):
        for index, path in enumerate(paths):
            with Image.open(path) as image:
                image.rotate(180).save(photo_directory / f"{person_index}-{index}.jpg", quality=95)
    with castlist.start_daemon(photo_directory) as daemon:
        daemon.wait_until_idle()
        tracks, people_by_group = get_main_tracks(daemon), defaultdict(set)
        for stem, track in tracks.items():
            people_by_group[track["group"]].add(stem[0])
        assert len({stem[0] for stem in tracks}) >= 5
        assert max(map(len, people_by_group.values())) == 1
        [question] = daemon.call("questions", limit=1)["questions"]
        daemon.call("tag", track=question["track"], name="Ada")
        named_people = {stem[0] for stem, track in get_main_tracks(daemon).items() if track["person"]}
    assert named_people <= {Path(question["path"]).stem[0]}


def write_clothed_photo(portrait_path, output_path, color, captured_at, blur_px=0):
    """Write the 160 px portrait above a torso of one `color`, with the EXIF date `captured_at`."""
    canvas = Image.new("RGB", (320, 400), "gray")
    with Image.open(portrait_path) as portrait:
        canvas.paste(portrait.filter(ImageFilter.GaussianBlur(blur_px)), (80, 40))
    canvas.paste(color, (20, 185, 300, 400))
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = captured_at
    canvas.save(output_path, quality=95, exif=exif)


def test_clothing_attaches_poor_faces_only_within_a_burst(make_castlist, portraits, tmp_path):
    variants = {"burst": (RED, "12:00:30"), "other_clothing": (BLUE, "12:00:30"), "later": (RED, "12:30:00")}
    correct_counts = {}
    for variant, (color, time) in variants.items():
        (directory := tmp_path / variant).mkdir()
        for person_index, paths in enumerate(portraits.values()):
            date = f"2020:01:{person_index + 1:02}"
            write_clothed_photo(paths[0], directory / f"{person_index}-clear.jpg", RED, f"{date} 12:00:00")
            write_clothed_photo(paths[1], directory / f"{person_index}-poor.jpg", color, f"{date} {time}", BLUR_PX)
        castlist = make_castlist(tmp_path / f"{variant}-library")
        with castlist.start_daemon(directory) as daemon:
            daemon.wait_until_idle()
            for stem, track in get_main_tracks(daemon).items():
                if stem.endswith("clear"):
                    daemon.call("tag", track=track["id"], name=f"Person {stem[0]}")
            names = {stem[0]: track["person"] for stem, track in get_main_tracks(daemon).items() if "poor" in stem}
        assert all(name in (None, f"Person {index}") for index, name in names.items())
        correct_counts[variant] = sum(map(bool, names.values()))
    assert correct_counts["burst"] >= max(correct_counts["other_clothing"], correct_counts["later"]) + 3, correct_counts


def summarize_results(castlist):
    """Return the groups and the names before and after each of three answers, and those questions, without ids."""
    results = []
    with castlist.start_daemon() as daemon:
        for name in ("Ada", "Grace", "Eileen"):
            [question] = daemon.call("questions", limit=1)["questions"]
            groups = defaultdict(list)
            for source in daemon.call("export")["sources"]:
                for track in source["tracks"]:
                    groups[track["group"]].append((source["path"], track["boxes"][0], track["person"] or ""))
            results += [sorted(map(sorted, groups.values())), [question[key] for key in ("path", "time_s", "box")]]
            daemon.call("tag", track=question["track"], name=name)
    return results


def test_results_are_independent_of_worker_count(make_castlist, portraits, photo_directory, demo_video, tmp_path):
    copy_portraits(portraits, photo_directory)
    # It sorts first, and its chunks finish among the photos.
    shutil.copy(demo_video[0], photo_directory / "0.mp4")
    results = []
    for worker_count in (1, 3):
        castlist = make_castlist(tmp_path / f"library-{worker_count}", workers=worker_count)
        castlist.run("scan", photo_directory)
        results.append(summarize_results(castlist))
    assert results[0] == results[1]


@pytest.mark.parametrize("learner", ["gp", "nullcat"])
def test_learner_names_faces_from_one_answer_each(castlist, portraits, photo_directory, learner):
    copy_portraits(portraits, photo_directory)
    with castlist.start_daemon(photo_directory, learner=learner) as daemon:
        daemon.wait_until_idle()
        for stem, track in get_main_tracks(daemon).items():
            if stem.endswith("-0"):
                daemon.call("tag", track=track["id"], name=f"Person {stem[0]}")
        names = {stem: track["person"] for stem, track in get_main_tracks(daemon).items() if track["person"]}
    assert len(names) >= 34
    assert names == {stem: f"Person {stem[0]}" for stem in names}
