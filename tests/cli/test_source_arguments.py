"""What a command's SOURCE argument denotes."""

from streamer.cli.options import resolve_source


def test_stream_name_denotes_stream_unless_file_has_it(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source_id = service.call("add", source="rtsp://door", name="Front door")["source"]["id"]
    assert resolve_source(service.call, "front DOOR") == source_id
    assert resolve_source(service.call, "old/Front door") == str(tmp_path / "old" / "Front door")
    (tmp_path / "Front door").mkdir()
    assert resolve_source(service.call, "Front door") == str(tmp_path / "Front door")
