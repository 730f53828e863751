"""Reads a library's answers in a format that a rescan preserves."""

from streamer.demo_clip import SHOT_DURATION_S


def list_answers(castlist):
    """Return the sorted (path, shot index, name) of each track of a demo clip or photo that an answer names."""
    return sorted(
        (source["path"], round(track["start_s"] / SHOT_DURATION_S), track["person"])
        for source in castlist.export_sources()
        for track in source["tracks"]
        if track["named_by"] == "answer"
    )
