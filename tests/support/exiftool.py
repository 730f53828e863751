"""ExifTool, as the independent writer and reader of XMP."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps

SIZE_PX = (200, 100)
# A white rectangle, as a normalized box in the stored image.
PATCH_BOX = (0.1, 0.2, 0.2, 0.3)


def run_exiftool(*arguments):
    """Return the standard output of ExifTool. Skip the test if it is not installed."""
    if not shutil.which("exiftool"):
        pytest.skip("needs exiftool")
    return subprocess.run(["exiftool", *map(str, arguments)], check=True, capture_output=True).stdout.decode()


def read_xmp_tags(path):
    return json.loads(run_exiftool("-json", "-struct", "-n", "-validate", "-warning", "-xmp:all", path))[0]


def format_mwg_argument(*faces, size_px=SIZE_PX):
    """Return the ExifTool argument that writes `faces`, each a (name, box) pair, as MWG regions."""
    areas = (
        f"{{Name={name},Type=Face,Area={{X={left + width / 2},Y={top + height / 2},W={width},H={height}}}}}"
        for name, (left, top, width, height) in faces
    )
    size = f"{{W={size_px[0]},H={size_px[1]},Unit=pixel}}"
    return f"-RegionInfo={{AppliedToDimensions={size},RegionList=[{','.join(areas)}]}}"


def format_microsoft_argument(name, box):
    return f"-RegionInfoMP={{Regions=[{{PersonDisplayName={name},Rectangle={'|, '.join(map(str, box))}}}]}}"


def write_photo(path, orientation=1):
    """Write a photo with PATCH_BOX in white. Return that box in the upright image, according to Pillow."""
    image = Image.new("L", SIZE_PX)
    left, top, width, height = (np.array(PATCH_BOX) * (2 * SIZE_PX)).round().astype(int)
    image.paste(255, (left, top, left + width, top + height))
    image.getexif()[0x0112] = orientation
    image.save(path, exif=image.getexif())
    upright = ImageOps.exif_transpose(image)
    left, top, right, bottom = np.array(upright.getbbox()) / (2 * upright.size)
    return float(left), float(top), float(right - left), float(bottom - top)
