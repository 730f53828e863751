import http.server
import io
import os
import threading

import av
import numpy as np
import pytest
from PIL import Image

from streamer.errors import CastlistError, LimitError, UnreadableError
from streamer.media.chunks import plan_chunks
from streamer.media.photo import detect_media_kind
from streamer.media.types import NoVideoStreamError
from streamer.media.video import probe_video, read_frame
from tests.support.media_factory import (
    FRAME_RATE,
    create_color_chart,
    decode_video,
    generate_noisy_images,
    generate_numbered_images,
    read_frame_number,
    write_silence,
    write_video,
)

OPTIONS_BY_TRUNCATABLE_FILE = {
    "a.mp4": {"muxer_options": {"movflags": "faststart"}},
    "a.mkv": {},
    "a.webm": {"codec": "libvpx"},
    "a.avi": {"codec": "mpeg4"},
    "a.flv": {},
    "a.mts": {},
    "a.wmv": {"codec": "wmv2"},
    "a.mxf": {"codec": "mpeg2video"},
    "a.vob": {"codec": "mpeg2video"},
}
# These formats repeat their headers, so they survive corruption of the first one.
SELF_SYNCHRONIZING_SUFFIXES = (".mts", ".vob")


@pytest.fixture(scope="module", params=OPTIONS_BY_TRUNCATABLE_FILE)
def intact_path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("intact") / request.param
    return write_video(path, generate_noisy_images(400), gop_size=25, **OPTIONS_BY_TRUNCATABLE_FILE[request.param])


def test_truncated_video_decodes_prefix_and_reports_corruption(intact_path, tmp_path):
    truncated_path = tmp_path / intact_path.name
    truncated_path.write_bytes(intact_path.read_bytes()[: intact_path.stat().st_size * 6 // 10])
    times_s, frame_numbers, corruptions = decode_video(truncated_path, every_frame=True)
    assert 100 < len(frame_numbers) < 360
    assert frame_numbers[:-5] == list(range(len(frame_numbers) - 5))
    assert times_s[:-5] == pytest.approx(np.array(frame_numbers[:-5]) / FRAME_RATE, abs=1.1 / FRAME_RATE)
    assert corruptions


def test_zeroed_block_loses_only_nearby_frames(intact_path, tmp_path):
    data = bytearray(intact_path.read_bytes())
    start = len(data) // 2
    data[start : start + len(data) // 20] = bytes(len(data) // 20)
    corrupt_path = tmp_path / intact_path.name
    corrupt_path.write_bytes(data)
    times_s, frame_numbers, corruptions = decode_video(corrupt_path, every_frame=True)
    assert np.isclose(times_s, np.array(frame_numbers) / FRAME_RATE, atol=0.002).sum() > 300
    assert frame_numbers[-1] == 399
    assert corruptions


def write_randomly_corrupted_copy(path, output_directory, seed, byte_range):
    """Overwrite 30 random bytes in `byte_range` of a copy of `path`."""
    rng, data = np.random.default_rng(seed), np.frombuffer(path.read_bytes(), np.uint8).copy()
    data[rng.integers(*byte_range, 30)] = rng.integers(0, 256, 30)
    (output_directory / path.name).write_bytes(data)
    return output_directory / path.name


@pytest.mark.parametrize("seed", [1, 3])
def test_random_payload_corruption_keeps_most_frames_in_order(intact_path, seed, tmp_path):
    size_bytes = intact_path.stat().st_size
    corrupt_path = write_randomly_corrupted_copy(intact_path, tmp_path, seed, (size_bytes // 10, size_bytes))
    assert probe_video(corrupt_path).duration_s == pytest.approx(16, abs=0.5)
    times_s = decode_video(corrupt_path, lambda frame: frame.render_thumbnail(), every_frame=True).times_s
    assert len(times_s) > 200
    assert (np.diff(times_s) > 0).all()


@pytest.mark.parametrize("seed", [0, 2])
def test_random_header_corruption_yields_ordered_frames_or_single_line_error(intact_path, seed, tmp_path):
    corrupt_path = write_randomly_corrupted_copy(intact_path, tmp_path, seed, (0, 1000))
    try:
        probe_video(corrupt_path)
        times_s = decode_video(corrupt_path, lambda frame: frame.render_thumbnail()).times_s
    except (UnreadableError, LimitError) as error:
        assert intact_path.suffix not in SELF_SYNCHRONIZING_SUFFIXES
        assert "\n" not in str(error)
    else:
        assert len(times_s) > 0
        assert (np.diff(times_s) > 0).all()


def test_mp4_truncated_before_index_reports_missing_index(tmp_path):
    path = write_video(tmp_path / "a.mp4", generate_noisy_images(25))
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(UnreadableError, match="index is missing"):
        probe_video(path)


@pytest.mark.parametrize("suffix", ["mp4", "ts", "h264", "dv", "mjpeg"])
@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"Dear diary,\n" * 99, "not a video|no frame")])
def test_non_video_content_error_names_cause(content, cause, suffix, tmp_path):
    (tmp_path / f"a.{suffix}").write_bytes(content)
    with pytest.raises(UnreadableError, match=cause):
        probe_video(tmp_path / f"a.{suffix}")


def test_missing_file_error_names_cause(tmp_path):
    with pytest.raises(UnreadableError, match="No such file"):
        plan_chunks(tmp_path / "missing.mp4")


def test_source_code_with_video_extension_raises_no_video_stream(tmp_path):
    (tmp_path / "index.ts").write_text("export const greeting = 'hello';\n" * 20)
    with pytest.raises(NoVideoStreamError):
        probe_video(tmp_path / "index.ts")


def create_cover_art_packet(container):
    stream = container.add_stream("mjpeg")
    stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = 640, 640, "yuvj420p"
    stream.disposition = av.stream.Disposition.attached_pic
    Image.fromarray(create_color_chart((640, 640))).save(jpeg := io.BytesIO(), "JPEG")
    packet = av.Packet(jpeg.getvalue())
    packet.stream, packet.pts, packet.dts = stream, 0, 0
    return packet


@pytest.mark.parametrize(("muxer", "codec", "has_cover"), [("mp4", "aac", 0), ("mp4", "aac", 1), ("mp3", "mp3", 1)])
def test_audio_file_raises_no_video_stream(muxer, codec, has_cover, tmp_path):
    with av.open(tmp_path / "song.mp4", "w", format=muxer) as container:
        audio_stream = container.add_stream(codec, rate=44100, layout="mono")
        container.mux([create_cover_art_packet(container)] if has_cover else [])
        write_silence(container, audio_stream, 1)
    with pytest.raises(NoVideoStreamError):
        probe_video(tmp_path / "song.mp4")


def test_frame_request_for_video_replaced_by_audio_has_code_unreadable(castlist, tmp_path):
    path = write_video(tmp_path / "a.mp4", generate_numbered_images(5))
    with castlist.start_daemon(path, workers=1) as daemon:
        daemon.wait_until_idle()
        [source] = daemon.call("sources")["sources"]
        with av.open(path, "w") as container:
            write_silence(container, container.add_stream("aac", rate=44100, layout="mono"), 1)
        with pytest.raises(CastlistError, match="audio but no video") as error_info:
            daemon.call("frame", source=source["id"], time_s=0)
    assert error_info.value.code == "unreadable"


def test_cover_art_is_not_selected_as_video_stream(tmp_path):
    source_path = write_video(tmp_path / "source.mp4", generate_numbered_images(5))
    with av.open(source_path) as source, av.open(tmp_path / "a.mp4", "w") as container:
        cover, stream = create_cover_art_packet(container), container.add_stream_from_template(source.streams.video[0])
        container.mux(cover)
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            container.mux(packet)
    assert decode_video(tmp_path / "a.mp4", every_frame=True).values == list(range(5))


@pytest.fixture
def server():
    class RecordingHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requested_paths.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), RecordingHandler) as server:
        server.requested_paths = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


HLS_TEMPLATE = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"


@pytest.mark.parametrize("name", ["a.mp4", "a.m3u8"])
@pytest.mark.parametrize(
    "text", ["ffconcat version 1.0\nfile other.ts\n", HLS_TEMPLATE.format("{file}"), HLS_TEMPLATE.format("{url}")]
)
def test_playlist_opens_no_other_file_or_url(text, name, server, tmp_path):
    other_path = write_video(tmp_path / "other.ts", generate_numbered_images(5))
    (tmp_path / name).write_text(text.format(file=other_path, url=f"http://127.0.0.1:{server.server_port}/other.ts"))
    with pytest.raises(UnreadableError, match="not a video"):
        probe_video(tmp_path / name)
    assert not server.requested_paths


def test_file_name_is_not_an_image_sequence_pattern(tmp_path):
    Image.fromarray(create_color_chart()).save(tmp_path / "1.png")
    (tmp_path / "%d.png").write_text("not an image")
    with pytest.raises(UnreadableError):
        probe_video(tmp_path / "%d.png")


@pytest.mark.parametrize("name", ["cam:1.mp4", "-i #1?.MP4", "生日 été.mov", os.fsdecode(b"caf\xe9.mp4"), "a.jpg", "a"])
def test_format_is_detected_from_content_for_any_name(name, tmp_path, monkeypatch):
    write_video(tmp_path / "source.mp4", generate_numbered_images(1, start=5)).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert detect_media_kind(name) == "video"
    assert read_frame_number(read_frame(name, 0)) == 5


def test_oversized_frame_is_rejected_from_header(tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W12000 H12000 F25:1 C420\nFRAME\n")
    with pytest.raises(LimitError, match="12000x12000 exceeds the limit of 70 megapixels"):
        probe_video(tmp_path / "a.y4m")
