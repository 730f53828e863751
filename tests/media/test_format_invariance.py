"""Face tracks do not depend on the container, codec, orientation or color format of a video or photo."""

import itertools
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from streamer.demo_clip import SHOTS, render_image
from streamer.packs.registry import load_pack, resolve_pack
from streamer.vision.stitcher import Stitcher
from streamer.vision.types import Extraction
from streamer.workers import jobs
from tests.support.media_factory import FRAME_RATE, to_hdr_frame, write_video
from tests.support.paths import CACHE_DIRECTORY

FRAME_COUNT = 40
HIGH_BIT_RATE = {"bit_rate": 6_000_000}
PAL_WIDESCREEN = {"sample_aspect_ratio": Fraction(64, 45)}
HDR = {"codec": "libx265", "pix_fmt": "yuv420p10le", "color_primaries": 9, "colorspace": 9, "options": {"crf": "14"}}


def create_resizer(size_px):
    return lambda image: cv2.resize(image, size_px, interpolation=cv2.INTER_CUBIC)


# File name: (transform of each image, options of `write_video`).
VARIANTS = {
    "rotated.mov": (lambda image: np.rot90(image, -1), {"display_rotation": (90,)}),
    "mirrored.mp4": (lambda image: np.rot90(image[:, ::-1], 1), {"display_rotation": (270, True)}),
    "anamorphic.vob": (create_resizer((720, 576)), {"codec": "mpeg2video", **PAL_WIDESCREEN, **HIGH_BIT_RATE}),
    "tape.dv": (create_resizer((720, 576)), {"codec": "dvvideo", **PAL_WIDESCREEN}),
    "avchd.MTS": (
        create_resizer((720, 540)),
        {"options": {"x264-params": "tff=1"}, "sample_aspect_ratio": Fraction(4, 3)},
    ),
    "odd-size.webm": (create_resizer((641, 361)), {"codec": "libvpx-vp9", **HIGH_BIT_RATE}),
    "pq.mkv": (lambda image: to_hdr_frame(image, 16), {**HDR, "color_trc": 16}),
    "hlg.mov": (lambda image: to_hdr_frame(image, 18), {**HDR, "color_trc": 18}),
    "full-range.avi": (np.asarray, {"codec": "mjpeg", "pix_fmt": "yuvj422p", **HIGH_BIT_RATE}),
    "b-frames.avi": (np.asarray, {"codec": "mpeg4", "max_b_frames": 2, **HIGH_BIT_RATE}),
    "start-offset.ts": (np.asarray, {"muxer_options": {"output_ts_offset": "40000"}}),
    "elementary.h264": (np.asarray, {}),
}


@pytest.fixture(scope="module")
def spec(model_directory):
    return resolve_pack("sface", model_directory, CACHE_DIRECTORY)


def extract_cuts_and_tracks(path, spec):
    probe, stitcher = jobs.probe_source(path, spec), Stitcher()
    results = [probe.result] if probe.result else [jobs.extract_chunk(path, spec, chunk) for chunk in probe.chunks]
    assert not any(result.corruption for result in results)
    extraction = Extraction.concatenate([*map(stitcher.add_chunk, results), stitcher.flush()])
    return extraction.cuts_s, sorted(extraction.tracks, key=lambda track: (round(track.start_s), track.boxes[0, 1]))


def assert_tracks_match(tracks, expected_tracks, spec):
    normalize = load_pack(spec).embedder.normalize_embedding
    assert len(tracks) == len(expected_tracks) > 0
    for track, expected in zip(tracks, expected_tracks, strict=True):
        assert (track.start_s, track.end_s) == pytest.approx((expected.start_s, expected.end_s), abs=0.15)
        assert track.boxes[0, 1:] == pytest.approx(expected.boxes[0, 1:], abs=0.03)
        assert normalize(track.samples[0].embedding) @ normalize(expected.samples[0].embedding) > 0.6


def render_demo_images():
    return [render_image(shot, index / 50) for shot in SHOTS[1:3] for index in range(FRAME_COUNT // 2)]


def read_sitcom_images(data_directory):
    """Return consecutive frames with a cut in the middle."""
    with av.open(data_directory / "video" / "sitcom.mp4") as container:
        container.seek(29_700_000)
        frames = itertools.dropwhile(lambda frame: frame.time < 31, container.decode(video=0))
        return [
            frame.to_ndarray(width=640, height=360, format="bgr24") for frame in itertools.islice(frames, FRAME_COUNT)
        ]


@pytest.fixture(scope="module", params=["demo", "sitcom"])
def reference(request, spec, data_directory, tmp_path_factory):
    """The images, and the cuts and tracks of their H.264 MP4."""
    images = render_demo_images() if request.param == "demo" else read_sitcom_images(data_directory)
    return images, *extract_cuts_and_tracks(write_video(tmp_path_factory.mktemp("reference") / "a.mp4", images), spec)


@pytest.mark.parametrize("name", VARIANTS)
def test_video_variant_matches_reference(name, reference, spec, tmp_path):
    (images, expected_cuts_s, expected_tracks), (transform, options) = reference, VARIANTS[name]
    cuts_s, tracks = extract_cuts_and_tracks(write_video(tmp_path / name, map(transform, images), **options), spec)
    assert cuts_s == pytest.approx(expected_cuts_s, abs=0.1)
    assert cuts_s == pytest.approx([FRAME_COUNT / 2 / FRAME_RATE], abs=0.1)
    assert_tracks_match(tracks, expected_tracks, spec)


@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "RGB"), ("a.jpg", "CMYK"), ("a.png", "RGBA"), ("a.webp", "RGB")])
def test_photo_variant_matches_reference(name, mode, spec, tmp_path):
    image = Image.fromarray(render_image(SHOTS[2], 0)[..., ::-1])
    image.save(tmp_path / "reference.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 7
    image.transpose(Image.Transpose.TRANSVERSE).convert(mode).save(tmp_path / name, exif=exif)
    _, tracks = extract_cuts_and_tracks(tmp_path / name, spec)
    _, expected_tracks = extract_cuts_and_tracks(tmp_path / "reference.png", spec)
    assert_tracks_match(tracks, expected_tracks, spec)
