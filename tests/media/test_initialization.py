"""Pillow and FFmpeg are configured by explicit calls, never by an import."""

import subprocess
import sys

SCRIPT = """
import importlib, logging, pkgutil
import av.logging
from PIL import Image
import streamer.media

def get_global_state():
    Image.preinit()
    return (
        Image.MAX_IMAGE_PIXELS, "HEIF" in Image.OPEN, Image.OPEN["JPEG"],
        av.logging.get_level(), av.logging.get_skip_repeated(), logging.getLogger("libav").level,
    )

initial_state = get_global_state()
for module in pkgutil.iter_modules(streamer.media.__path__, "streamer.media."):
    importlib.import_module(module.name)
assert get_global_state() == initial_state
streamer.media.image_io.configure_pillow()
streamer.media.ffmpeg_log.configure_ffmpeg_logging()
assert all(value != initial_value for value, initial_value in zip(get_global_state(), initial_state))
"""


def test_import_changes_no_pillow_or_ffmpeg_setting():
    process = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
