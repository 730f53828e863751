"""The worker jobs of a face redaction. They import the decoders and models inside their bodies."""

from pathlib import Path
from typing import TYPE_CHECKING

from streamer.media.provenance import mark_exported_media
from streamer.media.types import FULL_FRAME_BOX, Chunk
from streamer.packs.interface import Pack, PackSpec
from streamer.protocol.replies import RedactionPlan
from streamer.workers.jobs import open_upright_photo, prepare_worker

if TYPE_CHECKING:
    from streamer.export.face_redaction.scan import FaceScan

_JPEG_QUALITY = 95


def list_chunks(path: str) -> list[Chunk]:
    """Job: run `plan_chunks`."""
    from streamer.media.chunks import plan_chunks

    return plan_chunks(path)


def scan_chunk(plan: RedactionPlan, chunk: Chunk) -> FaceScan:
    """Job: detect the faces in every frame of `chunk`, and verify those of the visible tracks."""
    from streamer.export.face_redaction.scan import scan_frames
    from streamer.media.decoder import ChunkReader

    return scan_frames(ChunkReader(plan["source"]["path"], chunk, every_frame=True), plan, _load_pack(plan))


def encode_video(
    plan: RedactionPlan, chunks: list[Chunk], scans: list[FaceScan], output_path: Path, comment: str
) -> None:
    """Job: write the redacted video, given the result of `scan_chunk` for each of `chunks`."""
    from streamer.export.face_redaction.encoder import encode_redacted_video
    from streamer.export.face_redaction.regions import CoverSchedule

    encode_redacted_video(plan["source"], chunks, CoverSchedule(plan, scans), output_path, comment)
    mark_exported_media(output_path)


def redact_photo(plan: RedactionPlan, output_path: Path, suffix: str) -> None:
    """Job: write the first page of the photo in the format of `suffix`: upright sRGB pixels, and no metadata."""
    import cv2

    from streamer.export.face_redaction.masking import cover_regions
    from streamer.export.face_redaction.regions import CoverSchedule
    from streamer.export.face_redaction.scan import scan_frames

    frame = open_upright_photo(Path(plan["source"]["path"]), 0)[1]
    schedule = CoverSchedule(plan, [scan_frames([frame], plan, _load_pack(plan))])
    image = cover_regions(frame.render_region(FULL_FRAME_BOX, frame.size_px), schedule.get_regions(frame.time_s))
    options = [] if suffix == ".png" else [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY]
    output_path.write_bytes(cv2.imencode(suffix, image, options)[1].tobytes())
    mark_exported_media(output_path)


def _load_pack(plan: RedactionPlan) -> Pack:
    pack = plan["pack"]
    files = tuple(map(Path, pack["files"]))
    return prepare_worker(PackSpec(pack["name"], pack["identity"], files, Path(pack["cache"]), (*pack["providers"],)))
