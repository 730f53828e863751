import numpy as np

from tests.support.media_factory import decode_video, generate_numbered_images, write_video


def test_hevc_reference_for_higher_sublayer_is_not_skipped(tmp_path):
    options = {"x265-params": "log-level=none:pools=none:temporal-layers=3"}
    path = write_video(tmp_path / "a.ts", generate_numbered_images(60), "libx265", rate=30, options=options)
    # No frame of the middle sub-layer references that sub-layer, so an encoder may mark them sub-layer non-reference.
    original_header, non_reference_header = b"\0\0\1\x06\x02", b"\0\0\1\x04\x02"
    assert original_header in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(original_header, non_reference_header))
    assert decode_video(path, every_frame=True)[1:] == (list(range(60)), [])
    times_s, frame_numbers, corruptions = decode_video(path)
    assert (frame_numbers, corruptions) == (np.round(times_s * 30).tolist(), [])
    assert len(frame_numbers) < 40 and np.diff(frame_numbers).max() == 2
