"""A library of release 0.2.0 gets the current calibration at once, and clothing by `sources reindex`."""

import sqlite3
from contextlib import closing

import numpy as np

from streamer.packs.calibration import SFACE_CALIBRATION_PATH, read_arrays
from tests.compatibility.released_library import INTERRUPTED_VIDEO, extract_library, read_expected_reports


def fetch_column(castlist, sql):
    with closing(sqlite3.connect(castlist.library / "library.sqlite")) as database:
        return [row[0] for row in database.execute(sql)]


def list_answers(sources):
    return sorted(
        (source["id"], round(track["start_s"]), track["person"])
        for source in sources
        for track in source["tracks"]
        if track["named_by"] == "answer"
    )


def test_upgrade_replaces_calibration_and_reindex_adds_clothing(make_castlist, model_directory, tmp_path):
    extract_library("sface", tmp_path)
    (tmp_path / INTERRUPTED_VIDEO).unlink()
    castlist = make_castlist(tmp_path / "sface")
    expected_answers = list_answers(read_expected_reports("sface")["stored"]["export"]["sources"])
    old_vectors = fetch_column(castlist, "SELECT vector FROM vectors")
    clothing_sql = "SELECT track_id FROM features WHERE modality = 'clothing'"

    assert list_answers(castlist.export_sources()) == expected_answers
    [space] = fetch_column(castlist, "SELECT value FROM metadata WHERE key = 'embedding_space'")
    assert np.array_equal(
        read_arrays(space)["projection"], read_arrays(SFACE_CALIBRATION_PATH.read_bytes())["projection"]
    )
    vectors = fetch_column(castlist, "SELECT vector FROM features")
    assert len(vectors) == len(old_vectors) and set(vectors).isdisjoint(old_vectors)
    assert not fetch_column(castlist, clothing_sql)

    castlist.run("sources", "reindex")
    assert fetch_column(castlist, clothing_sql)
    assert list_answers(castlist.export_sources()) == expected_answers
