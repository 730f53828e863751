"""Writes DNG files."""

import numpy as np
import simplejpeg
import tifffile
from PIL import ExifTags

Tag = ExifTags.Base
_CFA_PHOTOMETRIC = 32803
_XYZ_TO_SRGB = (32405, -15371, -4985, -9693, 18760, 416, 556, -2040, 10572)


def write_dng(path, rgb, *, preview=None, orientation=1):
    """Write the (height, width, 3) `rgb` as an RGGB mosaic, after a thumbnail and an optional JPEG of `preview`."""
    linear = ((rgb / 255) ** 2.2 * 65535).astype(np.uint16)
    mosaic = linear[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = linear[::2, ::2, 0], linear[1::2, 1::2, 2]
    camera_tags = [
        (Tag.DNGVersion, "B", 4, (1, 4, 0, 0)),
        (Tag.UniqueCameraModel, "s", 0, "Test"),
        (Tag.Orientation, "H", 1, orientation),
        (Tag.ColorMatrix1, "2i", 9, [term for value in _XYZ_TO_SRGB for term in (value, 10_000)]),
        (Tag.AsShotNeutral, "2I", 3, (1,) * 6),
    ]
    mosaic_tags = [(Tag.CFARepeatPatternDim, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(path) as file:
        subifd_count = 1 if preview is None else 2
        file.write(
            rgb[::16, ::16], subfiletype=1, subifds=subifd_count, extratags=camera_tags, datetime="2019:07:04 18:30:00"
        )
        if preview is not None:
            jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(preview), 95)
            layout = {"shape": preview.shape, "dtype": np.uint8, "rowsperstrip": len(preview)}
            file.write(iter([jpeg]), subfiletype=1, compression="zlib", photometric="rgb", **layout)
        file.write(mosaic, photometric=_CFA_PHOTOMETRIC, extratags=mosaic_tags)
    if preview is not None:  # tifffile accepts JPEG data only if an encoder is installed.
        with tifffile.TiffFile(path, mode="r+b") as file:
            tags = file.pages[0].pages[0].tags
            tags["Compression"].overwrite(tifffile.COMPRESSION.JPEG)
            tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC.YCBCR)
    return path
