from streamer.export.subtitles import build_cues


def test_overlapping_spans_become_disjoint_cues():
    expected = [(0, 1000, "Ben"), (1000, 2000, "Ada, Ben"), (2000, 5000, "Ben")]
    assert build_cues([(0, 5000, "Ben"), (1000, 2000, "Ada")]) == expected


def test_adjacent_spans_of_one_person_form_one_cue():
    spans = [(0, 1000, "Ada"), (1000, 2000, "Ada"), (2001, 3000, "Ada")]
    assert build_cues(spans) == [(0, 2000, "Ada"), (2001, 3000, "Ada")]
