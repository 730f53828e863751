from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from av.video.frame import PictureType

from streamer.errors import StorageError
from streamer.export.mp4_encoder import encode_clip_list
from streamer.export.timeline import Clip, ClipList, MediaReference, Timebase
from streamer.media.playback import MediaPlayer
from tests.support.media_factory import generate_numbered_images, to_av_frame, write_video

HD_SIZE_PX = (1280, 720)
LEFT_BGR, RIGHT_BGR = (40, 90, 220), (200, 160, 30)


def create_two_frame_clip_list(path, output_size_px):
    media = MediaReference(path, output_size_px, Timebase(Fraction(25)), start_frame=0, frame_count=2)
    return ClipList("Title", [Clip(media, range(2), [])], omitted_count=0)


@pytest.mark.parametrize("output_size_px", [HD_SIZE_PX, (640, 360)])
@pytest.mark.parametrize(
    ("pixel_format", "matrix", "rotation_degrees", "is_passthrough"),
    [
        ("yuv420p", "ITU709", 0, True),
        ("yuv422p10le", "ITU709", 0, True),
        ("yuv420p", "ITU601", 0, False),
        ("yuvj420p", "ITU709", 0, False),
        ("yuv420p", "ITU709", 180, False),
    ],
)
def test_colors_and_orientation_are_preserved_but_frame_types_are_not(
    tmp_path, output_size_px, pixel_format, matrix, rotation_degrees, is_passthrough
):
    image = np.full((*HD_SIZE_PX[::-1], 3), LEFT_BGR, np.uint8)
    image[:, HD_SIZE_PX[0] // 2 :] = RIGHT_BGR
    input_path = write_video(
        tmp_path / "input.mp4",
        [to_av_frame(np.rot90(image, rotation_degrees // 90), pixel_format, matrix) for _ in range(2)],
        pix_fmt=pixel_format,
        display_rotation=(rotation_degrees,),
        colorspace={"ITU709": 1, "ITU601": 6}[matrix],
        gop_size=1,
    )
    with av.open(input_path) as container:
        assert [frame.pict_type for frame in container.decode(video=0)] == [PictureType.I] * 2
    with closing(MediaPlayer(input_path)) as player:
        assert (player.read_frame(0).get_passthrough_frame() is not None) == is_passthrough

    encode_clip_list(create_two_frame_clip_list(input_path, output_size_px), tmp_path / "output.mp4")

    with av.open(tmp_path / "output.mp4") as container:
        _, second_frame = container.decode(video=0)
    assert (second_frame.width, second_frame.height) == output_size_px
    assert second_frame.pict_type != PictureType.I
    expected = to_av_frame(image, "yuv420p", "ITU709").reformat(*output_size_px).to_ndarray()
    assert np.percentile(np.abs(second_frame.to_ndarray().astype(int) - expected), 98) <= 3


def test_full_disk_raises_storage_error(tmp_path):
    input_path = write_video(tmp_path / "input.mp4", generate_numbered_images(2))
    with pytest.raises(StorageError, match="No space left"):
        encode_clip_list(create_two_frame_clip_list(input_path, (160, 96)), Path("/dev/full"))
