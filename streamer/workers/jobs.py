"""The extraction jobs: pure, picklable functions that a worker pool runs.

Each job imports OpenCV, PyAV and ONNX Runtime inside its body, so the daemon can submit it without loading them.
"""

from pathlib import Path

import numpy as np

from models.arrays import Floats
from streamer.counters import StageTimer
from streamer.errors import LimitError, UnreadableError, is_resource_error
from streamer.media.file_types import get_unsupported_format
from streamer.media.provenance import is_own_export
from streamer.media.types import (
    FULL_FRAME_BOX,
    Box,
    Chunk,
    Frame,
    MediaInfo,
    MediaKind,
    NoVideoStreamError,
    OwnExportError,
)
from streamer.packs.interface import Pack, PackSpec
from streamer.packs.registry import load_pack
from streamer.vision.types import CROP_SCALE, ChunkResult, FaceSample, ProbeResult, Track

# A longer chunk is extracted in a separate job, whose timeout depends on its duration.
MAX_PROBE_EXTRACTION_S = 60.0
FRAME_JPEG_QUALITY = 85


def probe_source(path: Path, pack_spec: PackSpec) -> ProbeResult:
    """Read the media information and chunk plan of `path`. A photo or a short single-chunk video is also extracted."""
    from streamer.media.photo import detect_media_kind

    if is_own_export(path):
        raise OwnExportError("the file is a castlist export, not new footage")
    pack = prepare_worker(pack_spec)
    try:
        return _extract_photo(path, pack, 0) if detect_media_kind(path) == "photo" else _probe_video(path, pack)
    except UnreadableError as error:
        if format_name := get_unsupported_format(path):
            raise NoVideoStreamError(f"the {format_name} format is not supported") from error
        raise


def _probe_video(path: Path, pack: Pack) -> ProbeResult:
    from streamer.media.chunks import plan_chunks
    from streamer.media.video import probe_video

    chunks = plan_chunks(path)
    is_short = len(chunks) == 1 and chunks[0].end_s <= MAX_PROBE_EXTRACTION_S
    result, size_px = _extract_video_chunk(path, pack, chunks[0]) if is_short else (None, None)
    return ProbeResult(probe_video(path, size_px=size_px, end_s=chunks[-1].end_s), chunks, result)


def extract_chunk(path: Path, pack_spec: PackSpec, chunk: Chunk) -> ChunkResult:
    """Decode one `chunk` of the video at `path`, and return its signatures and embedded tracklets."""
    return _extract_video_chunk(path, prepare_worker(pack_spec), chunk)[0]


def extract_page(path: Path, pack_spec: PackSpec, chunk: Chunk) -> ChunkResult:
    """Return the faces of the page `chunk.start_s` of the photo at `path`. An unreadable page gives `corruption`."""
    pack, page_index = prepare_worker(pack_spec), int(chunk.start_s)
    try:
        result = _extract_photo(path, pack, page_index).result
    except (UnreadableError, LimitError) as error:
        if is_resource_error(error):
            raise
        from streamer.vision.extractor import ChunkExtractor

        return ChunkResult(ChunkExtractor(pack).finish(), 0.0, 0, {}, corruption=f"page {page_index + 1}: {error}")
    assert result is not None
    return result


def reembed_crops(crops_jpeg: list[bytes], pack_spec: PackSpec) -> list[tuple[Floats, Floats] | None]:
    """Return the (D,) embedding and (4,) quality of each stored crop, or None where the pack detects no face."""
    pack = prepare_worker(pack_spec)
    samples = (_reembed_crop(crop_jpeg, pack) for crop_jpeg in crops_jpeg)
    return [(sample.embedding, sample.quality) if sample else None for sample in samples]


def extract_face_sample(path: Path, pack_spec: PackSpec, time_s: float, box: Box) -> FaceSample | None:
    """Embed the face near `box`, in fractions of the frame at `time_s`. Return None if there is none."""
    from streamer.media.photo import detect_media_kind
    from streamer.vision.extractor import extract_sample_in_box

    pack = prepare_worker(pack_spec)
    return extract_sample_in_box(load_frame(path, detect_media_kind(path), time_s), box, pack)


def extract_photo_faces(path: Path, pack_spec: PackSpec) -> list[Track]:
    """Return a one-box track for each face in the photo at `path`. Raise UnreadableError for any other file."""
    from streamer.media.photo import detect_media_kind, open_photo
    from streamer.vision.extractor import extract_photo_tracks

    if detect_media_kind(path) != "photo":
        raise UnreadableError("the file is not a photo")
    return extract_photo_tracks(open_photo(path)[1], prepare_worker(pack_spec))


def render_frame_jpeg(path: Path, kind: MediaKind, time_s: float, width_px: int) -> bytes:
    """Return a JPEG, at most `width_px` wide, of the video frame or of the photo's page at `time_s`."""
    return encode_frame_jpeg(load_frame(path, kind, time_s), width_px)


def encode_frame_jpeg(frame: Frame, width_px: int) -> bytes:
    """Return a JPEG of all of `frame`, at most `width_px` wide."""
    from streamer.vision.face_sample import encode_jpeg

    scale = min(1.0, width_px / frame.size_px[0])
    width, height = (max(1, round(side * scale)) for side in frame.size_px)
    return encode_jpeg(frame.render_region(FULL_FRAME_BOX, (width, height)), FRAME_JPEG_QUALITY)


def warm_up_pack(pack_spec: PackSpec) -> None:
    """Import the decoders and load the pack, so that the first source is not delayed."""
    import streamer.media.photo
    import streamer.media.video
    import streamer.vision.extractor  # noqa: F401

    prepare_worker(pack_spec).detector.detect([np.zeros((64, 64, 3), np.uint8)])


def prepare_worker(pack_spec: PackSpec) -> Pack:
    """Limit OpenCV to one thread, because parallelism comes from the worker processes, and load the pack."""
    import cv2

    cv2.setNumThreads(1)
    return load_pack(pack_spec)


def load_frame(path: Path, kind: MediaKind, time_s: float) -> Frame:
    """Return the video frame, or the photo's page, at `time_s`."""
    from streamer.media.video import read_frame

    return open_upright_photo(path, int(time_s))[1] if kind == "photo" else read_frame(path, time_s)


def open_upright_photo(path: Path, page_index: int) -> tuple[MediaInfo, Frame]:
    """Run `open_photo`, with the orientation of the photo's sidecar as the default."""
    from streamer.hints.jobs import read_sidecar_orientation
    from streamer.media.photo import open_photo

    return open_photo(path, page_index, read_sidecar_orientation(path))


def _extract_photo(path: Path, pack: Pack, page_index: int) -> ProbeResult:
    from streamer.vision.extractor import extract_photo_output
    from streamer.vision.text_gate import TextGate

    timer = StageTimer()
    with timer.measure("decode"):
        info, frame = open_upright_photo(path, page_index)
    result = ChunkResult(
        output=extract_photo_output(frame, pack, timer, is_camera_photo=info.is_camera_photo),
        min_link_similarity=pack.embedder.config.min_link_similarity,
        frame_count=1,
        stage_seconds=timer.seconds,
        corruption=info.corruption,
    )
    if result.output.tracklets:
        text_gate = TextGate()
        text_gate.observe_photo(frame)
        result.text_regions = text_gate.list_regions(result.output.tracklets)
    return ProbeResult(info, [Chunk(float(index), float(index)) for index in range(info.page_count)], result)


def _extract_video_chunk(path: Path, pack: Pack, chunk: Chunk) -> tuple[ChunkResult, tuple[int, int] | None]:
    """Return the result of `chunk`, and the displayed size of its frames if any was decoded."""
    from streamer.media.decoder import ChunkReader
    from streamer.media.unread import find_unread_ranges
    from streamer.vision.cut_refinement import CutRefiner
    from streamer.vision.extractor import ChunkExtractor
    from streamer.vision.text_gate import TextGate

    extractor, text_gate, cut_refiner = ChunkExtractor(pack), TextGate(), CutRefiner(path, chunk)
    reader = ChunkReader(path, chunk, loop_filter=False, on_skipped_frame=cut_refiner.add_skipped_frame)
    extractor.process_frames(text_gate.observe_frames(reader))
    output = extractor.finish(reader.end_s)
    with extractor.timer.measure("decode"):
        times_s = cut_refiner.refine_times(output.times_s, output.signatures)
    result = ChunkResult(
        output=output._replace(times_s=times_s),
        min_link_similarity=pack.embedder.config.min_link_similarity,
        frame_count=reader.frame_count,
        stage_seconds=extractor.timer.seconds,
        corruption=reader.corruption,
        unread_ranges_s=find_unread_ranges(path, chunk, output.times_s, None if reader.corruption else reader.end_s),
        text_regions=text_gate.list_regions(output.tracklets),
    )
    return result, reader.size_px


def _reembed_crop(crop_jpeg: bytes, pack: Pack) -> FaceSample | None:
    import cv2

    from streamer.media.photo_frame import PhotoFrame
    from streamer.vision.extractor import extract_sample_in_box

    image = cv2.imdecode(np.frombuffer(crop_jpeg, np.uint8), cv2.IMREAD_COLOR_RGB) if crop_jpeg else None
    if image is None:
        return None
    frame = PhotoFrame.from_rgb(np.asarray(image, np.uint8))
    side = 1 / CROP_SCALE
    return extract_sample_in_box(frame, ((1 - side) / 2, (1 - side) / 2, side, side), pack)
