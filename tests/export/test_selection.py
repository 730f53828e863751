import io
import json
import os

from streamer.export.registry import Selection, export_selection
from tests.support.synthetic import LibraryBuilder


def export_sources(call, selection):
    output = io.StringIO()
    export_selection(call, "json", output, selection)
    assert output.getvalue().isascii()
    return json.loads(output.getvalue())["sources"]


def test_directory_export_takes_one_request_per_run_of_consecutive_ids(service):
    builder, ops = LibraryBuilder(service), []
    for index, directory in enumerate("aaabbaaaab"):
        builder.add_single_person_video(f"/{directory}/{index}.mp4", builder.create_identity(), index % 3)
    with service.context.database.transaction() as tx:
        tx.execute("UPDATE sources SET state = 'skipped' WHERE id = 3")

    def record_call(op, **fields):
        ops.append(op)
        return service.call(op, **fields)

    expected = [source for source in export_sources(service.call, Selection()) if source["path"].startswith("/a/")]
    assert export_sources(record_call, Selection("/a")) == expected
    assert [len(source["tracks"]) for source in expected] == [0, 1, 2, 0, 1, 2]
    assert ops.count("export") <= 3


def test_file_names_round_trip_in_any_encoding(service):
    builder, paths = LibraryBuilder(service), ["/v/Zoë 🙂.mp4", os.fsdecode(b"/v/Zo\xeb.mp4")]
    for path in paths:
        builder.add_single_person_video(path, builder.create_identity(), 1)
    assert [source["path"] for source in export_sources(service.call, Selection())] == paths
