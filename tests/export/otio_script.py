"""Runs the function named in argv[1], with JSON arguments from stdin, and prints its result as JSON.

It runs in OpenTimelineIO's interpreter, which may be as old as Python 3.10.
"""

import json
import sys

import opentimelineio as otio


def read_timeline(text, adapter="otio_json", **adapter_options):
    timeline = otio.adapters.read_from_string(text, adapter, **adapter_options)
    start_time = timeline.global_start_time
    return {
        "name": timeline.name,
        "start_timecode": None if start_time is None else start_time.to_timecode(),
        "video_tracks": [[serialize_item(item) for item in track] for track in timeline.video_tracks()],
        "audio_tracks": [[serialize_item(item) for item in track] for track in timeline.audio_tracks()],
        "track_names": [track.name for track in timeline.tracks],
    }


def serialize_item(item):
    source_range = item.source_range
    fields = {
        "schema": item.schema_name(),
        "name": item.name,
        "timecodes": [source_range.start_time.to_timecode(), source_range.end_time_exclusive().to_timecode()],
        "duration": [item.duration().value, item.duration().rate],
    }
    if "castlist" in item.metadata:  # clips read from an EDL have no such metadata, and no available range
        fields["target_url"] = item.media_reference.target_url
        fields["is_in_available_range"] = item.available_range().contains(source_range)
        fields["markers"] = [
            [
                marker.name,
                marker.color,
                marker.marked_range.start_time.to_timecode(),
                marker.marked_range.end_time_exclusive().to_timecode(),
            ]
            for marker in item.markers
        ]
        fields["people"] = list(item.metadata["castlist"]["people"])
    return fields


def format_timecodes(frames, rate, drop_frame):
    return [otio.opentime.to_timecode(otio.opentime.RationalTime(frame, rate), rate, drop_frame) for frame in frames]


def parse_timecode_ranges(ranges, rate):
    """Return each range's start and end, in seconds."""
    return [[otio.opentime.from_timecode(timecode, rate).to_seconds() for timecode in pair] for pair in ranges]


if __name__ == "__main__":
    json.dump(globals()[sys.argv[1]](**json.load(sys.stdin)), sys.stdout)
