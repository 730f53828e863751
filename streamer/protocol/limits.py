"""Size and range limits of the protocol."""

from streamer.errors import LimitError

MAX_REQUEST_BYTES = 32 * 2**20  # Sized for the base64 photo of `find_photo`.
MAX_NAME_CHARS = 200
MAX_PATH_CHARS = 4096
MAX_PAGE_ROWS = 10_000
MAX_ENROLLED_PHOTOS = 1000  # In one request.
MAX_QUESTIONS = 100
MAX_HISTORY_TRACKS = 20  # Track ids in one history entry.
MAX_CONTRADICTIONS = 20  # History entries in the reply to one answer.
MAX_REQUEST_ID_CHARS = 200
MAX_QUEUED_FILES = 2_000_000
MAX_STREAMS = 256
# Two tracks of a person with a gap up to this, as at a cut, form one time range.
MAX_RANGE_GAP_MS = 500
# Times from this value (about three years) upward are Unix times from a stream. Smaller ones are offsets in a file.
MIN_EPOCH_TIME_S = 1e8


def check_request_size(size_bytes: int) -> None:
    """Raise LimitError if `size_bytes` exceeds `MAX_REQUEST_BYTES`."""
    if size_bytes > MAX_REQUEST_BYTES:
        raise LimitError(f"a request can hold at most {MAX_REQUEST_BYTES // 2**20} MiB")


def is_epoch_time(time_s: float) -> bool:
    """Return True if `time_s` is a Unix time from a stream, and False if it is an offset in a file."""
    return time_s >= MIN_EPOCH_TIME_S
