"""Reads text subtitles, from a subtitle file or from a video's streams, and a video's chapters."""

import html
import re
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer
from av.stream import Discard

from streamer.errors import LimitError, UnreadableError
from streamer.files import MAX_TEXT_BYTES
from streamer.media.demuxer import open_video
from streamer.media.ffmpeg_log import configure_ffmpeg_logging

# FFmpeg's own probe rejects an SRT file that starts with a title, or has no cue numbers.
_FORMAT_BY_SUFFIX = {".srt": "srt", ".vtt": "webvtt", ".ass": "ass", ".ssa": "ass"}
_EMPTY_FILE_HINT = "is it saved as UTF-8, in the format of its suffix?"
_TEXT_CODECS = ("subrip", "srt", "webvtt", "ass", "ssa", "mov_text", "text")
# The fields of an ASS packet: read order, layer, style, actor, three margins, effect and text.
_ASS_ACTOR_INDEX, _ASS_TEXT_INDEX = 3, 8
_VOICE_TAG = re.compile(r"<v(?:\.[^\s<>]*)?[ \t]+([^<>]+)>")
_MARKUP = re.compile(r"<[^<>]*>|\{[^{}]*\}")
_ASS_LINE_BREAK = re.compile(r"\\[Nn]")


class Cue(NamedTuple):
    """A subtitle or a chapter. Bytes that are not UTF-8 are U+FFFD."""

    start_s: float
    end_s: float
    text: str  # without markup
    voices: tuple[str, ...] = ()  # WebVTT's voices, or the ASS actor


class VideoCues(NamedTuple):
    """The timed text inside a video."""

    subtitle_streams: list[list[Cue]]
    chapters: list[Cue]


def read_subtitle_file(path: Path) -> list[Cue]:
    """Return the cues of an SRT, WebVTT or ASS file. Its suffix decides the format.

    Raises:
        UnreadableError: The file cannot be opened, or has no cue in that format.
        LimitError: The file is larger than `MAX_TEXT_BYTES`.
    """
    configure_ffmpeg_logging()
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise LimitError(f"{path} exceeds the limit of {MAX_TEXT_BYTES // 2**20} MB for a text file")
        with av.open(f"file:{path.absolute()}", format=_FORMAT_BY_SUFFIX[path.suffix.lower()]) as container:
            all_cues = [cue for cues in _read_streams(container, origin_s=0) for cue in cues]
    except (av.FFmpegError, OSError) as error:
        raise UnreadableError(f"cannot read {path} as SRT, WebVTT or ASS: {error.strerror}") from None
    if not all_cues:
        raise UnreadableError(f"cannot read {path} as SRT, WebVTT or ASS: it has no cue; {_EMPTY_FILE_HINT}")
    return all_cues


def read_video_cues(path: Path) -> VideoCues:
    """Return the chapters and text subtitles of a video. Only a file that has such subtitles is read to its end.

    Raises the errors of `open_video`.
    """
    with open_video(path) as (container, _):
        origin_s = (container.start_time or 0) / av.time_base
        chapters = [
            Cue(float(chapter["start"] * time_base) - origin_s, float(chapter["end"] * time_base) - origin_s, title)
            for chapter in container.chapters()
            if (time_base := chapter["time_base"])
            for key, title in chapter["metadata"].items()
            if key.lower() == "title"
        ]
        return VideoCues(_read_streams(container, origin_s), chapters)


def _read_streams(container: InputContainer, origin_s: float) -> list[list[Cue]]:
    """Return the cues of each text subtitle stream, up to the first container error, with times from `origin_s`."""
    codec_names = {stream.index: stream.codec_context.name for stream in container.streams if stream.codec_context}
    cues_by_index: dict[int, list[Cue]] = {index: [] for index, name in codec_names.items() if name in _TEXT_CODECS}
    for stream in container.streams:
        if stream.index not in cues_by_index:
            stream.discard = Discard.all
    try:
        for packet in container.demux(*cues_by_index) if cues_by_index else ():
            if packet.size and packet.pts is not None and packet.time_base and packet.duration and packet.duration > 0:
                start_s = float(packet.pts * packet.time_base) - origin_s
                end_s = start_s + float(packet.duration * packet.time_base)
                text, voices = _parse_packet(codec_names[packet.stream_index], bytes(packet))
                cues_by_index[packet.stream_index].append(Cue(start_s, end_s, text, voices))
    except av.FFmpegError:
        pass  # The scan of the video reports its corruption.
    return list(cues_by_index.values())


def _parse_packet(codec_name: str, data: bytes) -> tuple[str, tuple[str, ...]]:
    """Return the text and the voices of a packet. FFmpeg's decoders would drop the voices."""
    if codec_name == "mov_text":
        data = data[2 : 2 + int.from_bytes(data[:2])]
    text = data.decode(errors="replace")
    voices = _VOICE_TAG.findall(text)
    if codec_name in ("ass", "ssa") and len(fields := text.split(",", _ASS_TEXT_INDEX)) > _ASS_TEXT_INDEX:
        text, voices = fields[_ASS_TEXT_INDEX], [fields[_ASS_ACTOR_INDEX]]
    text = _ASS_LINE_BREAK.sub("\n", _MARKUP.sub("", text)).replace("\\h", " ")
    return html.unescape(text).strip(), tuple(html.unescape(voice) for voice in voices if voice.strip())
