"""The memory budget for decoding a photo: `BYTES_PER_PIXEL` beyond a fixed overhead."""

from streamer.errors import LimitError
from streamer.media.types import Size

BYTES_PER_PIXEL = 8
OVERHEAD_BYTES = 160_000_000


def fits_memory_budget(size_px: Size, bytes_per_pixel: float) -> bool:
    """Return whether a decoder that peaks at `bytes_per_pixel` stays within the budget for an image of `size_px`."""
    return (bytes_per_pixel - BYTES_PER_PIXEL) * size_px[0] * size_px[1] <= OVERHEAD_BYTES


def check_memory_budget(size_px: Size, bytes_per_pixel: float, variant: str) -> None:
    """Raise `LimitError` unless `fits_memory_budget`. `variant` names the format in the message."""
    if not fits_memory_budget(size_px, bytes_per_pixel):
        limit = int(OVERHEAD_BYTES / (bytes_per_pixel - BYTES_PER_PIXEL) / 1e6)
        raise LimitError(
            f"the image size {size_px[0]}x{size_px[1]} exceeds the limit of {limit} megapixels for {variant}; "
            "save it as JPEG or PNG"
        )
