"""Parses NAL unit headers to classify frames without decoding them, and selects the frames to skip."""

import bisect
import re
from collections.abc import Iterator

import av

from streamer.media.types import MIN_STILL_DURATION_S

# A frame is skipped only if a frame at most this long before it is decoded, which bounds the delay of cut detection.
MAX_SKIP_LAG_S = 0.095

_START_CODE_PATTERN = re.compile(rb"\x00\x00\x01(..)", re.DOTALL)
_HEVC_VPS_PATTERN = re.compile(rb"\x40\x01.(.)\xff\xff", re.DOTALL)
_CODECS_WITH_NON_REFERENCE_B_FRAMES = {"mpeg1video", "mpeg2video", "mpeg4", "vc1", "wmv3"}
# NAL unit types.
_H264_SLICE, _H264_IDR, _H264_SPS, _H264_PPS = 1, 5, 7, 8
_HEVC_FIRST_IRAP, _HEVC_PPS = 16, 34
_PROGRESSIVE_FIELD_ORDERS = (0, 1)  # Unknown and progressive.
_MAX_HISTORY_FRAMES = 32
# A predicted frame that is this many times larger or smaller than the previous one may be the first after a cut.
_CUT_SIZE_RATIO = 2.0


class BitstreamParser:
    """Classifies the packets of one video stream by their headers."""

    def __init__(self, stream: av.VideoStream) -> None:
        context = stream.codec_context
        self._codec_name = context.name
        self._is_intra_only = context.codec.intra_only
        extradata = context.extradata or b""
        length_size_index = 4 if self._codec_name == "h264" else 21
        is_length_prefixed = len(extradata) > length_size_index and extradata[0] == 1
        # The size of the length prefix of each NAL unit, or 0 if start codes delimit the units (Annex B).
        self._length_prefix_bytes = (extradata[length_size_index] & 3) + 1 if is_length_prefixed else 0
        vps_match = _HEVC_VPS_PATTERN.search(extradata)
        self._hevc_sublayer_count = (vps_match[1][0] >> 1 & 7) + 1 if vps_match else 1

    def is_non_reference(self, packet: av.Packet[av.VideoStream], is_reordered: bool) -> bool:
        """Return whether no other frame is predicted from `packet`.

        `is_reordered` means that the frame is presented before one that precedes it in decode order.
        """
        if self._codec_name == "h264":
            for header, _ in self._iterate_nal_headers(packet):
                if (nal_type := header & 31) in (_H264_SLICE, _H264_IDR, _H264_SPS, _H264_PPS):
                    return nal_type == _H264_SLICE and header >> 5 == 0
        elif self._codec_name == "hevc":
            for header, second_byte in self._iterate_nal_headers(packet):
                if (nal_type := header >> 1) <= _HEVC_PPS:
                    # An even type is not a reference within its temporal sub-layer, but may be for a higher one.
                    is_top_sublayer = second_byte & 7 >= self._hevc_sublayer_count
                    return nal_type < _HEVC_FIRST_IRAP and nal_type % 2 == 0 and is_top_sublayer
        return self._is_intra_only or (is_reordered and self._codec_name in _CODECS_WITH_NON_REFERENCE_B_FRAMES)

    def is_intra_keyframe(self, packet: av.Packet[av.VideoStream]) -> bool:
        """Return whether `packet` is a keyframe, excluding the recovery points of H.264 periodic intra refresh."""
        if self._codec_name == "h264" and packet.is_keyframe:
            for header, slice_header in self._iterate_nal_headers(packet):
                if (nal_type := header & 31) in (_H264_SLICE, _H264_IDR):
                    # Exp-Golomb codes of first_mb_in_slice 0 and slice_type 2 or 7, which both mean an I slice.
                    return nal_type == _H264_IDR or slice_header >> 4 == 0b1011 or slice_header == 0b10001000
        return packet.is_keyframe

    def _iterate_nal_headers(self, packet: av.Packet[av.VideoStream]) -> Iterator[tuple[int, int]]:
        """Yield the first two bytes of each NAL unit."""
        data, prefix_bytes = memoryview(packet), self._length_prefix_bytes
        if not prefix_bytes:
            yield from ((match[1][0], match[1][1]) for match in _START_CODE_PATTERN.finditer(data))
            return
        offset = 0
        while (unit_offset := offset + prefix_bytes) + 1 < len(data):
            yield data[unit_offset], data[unit_offset + 1]
            offset = unit_offset + int.from_bytes(data[offset:unit_offset], "big")


class FrameSkipper:
    """Selects non-reference frames to skip, subject to `MAX_SKIP_LAG_S`.

    Still images are never skipped.

    Attributes:
        is_near_cut: Whether the packet sizes suggest a cut near the latest packet.
    """

    def __init__(self, stream: av.VideoStream, has_decode_order_times: bool) -> None:
        context = stream.codec_context
        self._parser = BitstreamParser(stream)
        # The lag cannot be measured without presentation times.
        self._is_disabled = has_decode_order_times and context.has_b_frames
        # The two fields of a frame may be separate packets, which must both be decoded or both be skipped.
        self._is_field_coded = context.name == "h264" and context.field_order not in _PROGRESSIVE_FIELD_ORDERS
        self._time_base_s = float(stream.time_base or 0)
        self._decoded_times_s: list[float] = []
        self._previous_size = 0  # Of the latest packet that is not reordered.
        self.is_near_cut = False

    def should_skip(self, packet: av.Packet[av.VideoStream], time_s: float) -> bool:
        """Return whether to skip `packet`, presented at `time_s`. Call it once for each packet, in decode order."""
        if self._is_disabled:
            return False
        decoded_times_s = self._decoded_times_s
        index = bisect.bisect_right(decoded_times_s, time_s)
        is_reordered = index < len(decoded_times_s)
        max_duration_s = decoded_times_s[index] - time_s if is_reordered else (packet.duration or 0) * self._time_base_s
        if not is_reordered:
            smaller_size, larger_size = sorted([packet.size, self._previous_size])
            self._previous_size, self.is_near_cut = packet.size, larger_size > _CUT_SIZE_RATIO * smaller_size
        is_redundant = index > 0 and (
            self._is_field_coded
            or (time_s - decoded_times_s[index - 1] <= MAX_SKIP_LAG_S and max_duration_s <= MIN_STILL_DURATION_S)
        )
        if is_redundant and self._parser.is_non_reference(packet, is_reordered):
            return True
        decoded_times_s.insert(index, time_s)
        del decoded_times_s[:-_MAX_HISTORY_FRAMES]
        return False
