"""Decoding takes at most `BYTES_PER_PIXEL` beyond a fixed overhead, or is refused."""

import subprocess
import sys

import pytest
import tifffile
from PIL import Image

from streamer.errors import LimitError
from streamer.media import memory
from streamer.media.photo import open_photo

SIDE_PX = 4000
MAX_OVERHEAD_BYTES = 16_000_000
# Prints by how much each file raises the peak resident set size.
SCRIPT = r"""
import re, sys
from pathlib import Path
from streamer.media.photo import open_photo

def read_status_bytes(key):
    return 1024 * int(re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

for path in sys.argv[1:]:
    Path("/proc/self/clear_refs").write_text("5")
    initial_bytes = read_status_bytes("VmRSS")
    open_photo(path)[1].render_region((0.5, 0.5, 0.01, 0.01), (100, 100))
    print(read_status_bytes("VmHWM") - initial_bytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory_is_within_budget(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    options_by_file = {
        ("RGBA", "png"): {"compress_level": 1},
        ("P", "png"): {"transparency": 0, "compress_level": 1},
        ("I;16", "png"): {"compress_level": 1},
        ("F", "tif"): {"compression": "packbits"},
        ("CMYK", "tif"): {"compression": "packbits", "exif": exif},
        ("CMYK", "jpg"): {},
        ("RGB", "webp"): {"method": 0},
    }
    paths = [tmp_path / f"{mode}.{suffix}" for mode, suffix in options_by_file]
    for path, options in zip(paths, options_by_file.values(), strict=True):
        Image.new(path.stem, (SIDE_PX, SIDE_PX)).save(path, **options)
    output = subprocess.run([sys.executable, "-c", SCRIPT, *paths], capture_output=True, check=True).stdout
    peaks_bytes = {path.name: int(value) for path, value in zip(paths, output.split(), strict=True)}
    assert min(peaks_bytes.values()) > SIDE_PX**2
    assert max(peaks_bytes.values()) < memory.BYTES_PER_PIXEL * SIDE_PX**2 + MAX_OVERHEAD_BYTES, peaks_bytes


def test_variant_above_budget_is_refused_from_header(tmp_path):
    layout = {"shape": (10_000, 10_000, 4), "dtype": "uint16", "rowsperstrip": 10_000, "photometric": "rgb"}
    tifffile.imwrite(tmp_path / "a.tif", iter([b"never decoded"]), compression="zlib", **layout)
    with pytest.raises(LimitError, match="megapixels for a compressed TIFF in a single strip"):
        open_photo(tmp_path / "a.tif")


@pytest.mark.parametrize(("name", "options"), [("a.jp2", {}), ("a.jpg", {"progressive": True})])
def test_half_size_decode_keeps_the_size_of_the_photo(name, options, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "OVERHEAD_BYTES", 0)
    image = Image.new("RGB", (321, 201))
    image.paste("white", (160, 0, 321, 201))
    image.save(tmp_path / name, **options)
    info, frame = open_photo(tmp_path / name)
    assert (info.width_px, info.height_px) == (321, 201)
    assert frame.render_region((0.25, 0, 0.5, 1), (10, 1))[0, [3, 6], 0] == pytest.approx([0, 255], abs=2)
