"""Typed accessors for the library-wide values in the `metadata` table."""

from dataclasses import dataclass
from typing import cast

from streamer.library.database import Transaction


@dataclass(frozen=True)
class MetadataKey[T]:
    """One row of the `metadata` table.

    Attributes:
        name: The stored key, which is part of the library format.
        default: The value of a key that was never set.
    """

    name: str
    default: T

    def get(self, tx: Transaction) -> T:
        """Return the stored value, or `default`."""
        value = tx.fetch_value("SELECT value FROM metadata WHERE key = ?", self.name)
        if value is None:
            return self.default
        return cast(T, bool(value) if isinstance(self.default, bool) else value)

    def set(self, tx: Transaction, value: T) -> None:
        """Store `value`."""
        tx.execute("INSERT OR REPLACE INTO metadata (key, value) VALUES (?, ?)", self.name, value)


# The active pack. All three are None until one is chosen.
PACK_NAME = MetadataKey[str | None]("pack_name", None)
PACK_IDENTITY = MetadataKey[str | None]("pack_identity", None)
PACK_DESCRIPTOR = MetadataKey[str | None]("pack_descriptor", None)
# Why the library fell back to the classic pack, if it did.
PACK_FALLBACK_REASON = MetadataKey[str | None]("pack_fallback_reason", None)
# The user chose the pack with `switch_pack`, so the settings do not replace it even while the library is empty.
PACK_PINNED = MetadataKey[bool]("pack_pinned", False)

# The serialized face embedding space, and the size of the library when it was fitted.
EMBEDDING_SPACE = MetadataKey[bytes]("embedding_space", b"")
FITTED_TRACK_COUNT = MetadataKey[int]("fitted_track_count", 0)
FITTED_ANSWER_COUNT = MetadataKey[int]("fitted_answer_count", 0)
# See `calibration.get_calibration_version`. None in a library that version 0.2.0 stored.
CALIBRATION_VERSION = MetadataKey[str | None]("calibration_version", None)

# The number of tracks that scans of files have stored since the library was last reclustered after a scan.
SCANNED_TRACK_COUNT = MetadataKey[int]("scanned_track_count", 0)
# Tracks, annotations or hints changed after the stored predictions were computed.
PREDICTIONS_STALE = MetadataKey[bool]("predictions_stale", False)
# `Learner.count_unlabeled_people` as of the stored predictions.
UNLABELED_PERSON_COUNT = MetadataKey[int]("unlabeled_person_count", 0)
# The learner settings that the stored predictions were computed with.
LEARNER_FINGERPRINT = MetadataKey[str | None]("learner_fingerprint", None)
# The value of the setting `folders_are_people` that the stored texts were read with.
FOLDERS_ARE_PEOPLE = MetadataKey[bool]("folders_are_people", False)
# Why the last attempt to read name captions failed, if it did.
CAPTION_ERROR = MetadataKey[str | None]("caption_error", None)

# The last answer that was stored before format 3. Up to it, face regions were imported without checking for a crop.
LAST_UNVERIFIED_ANSWER_ID = MetadataKey[int]("last_unverified_answer_id", 0)

# The total size of the event bodies in the log.
EVENT_LOG_BYTES = MetadataKey[int]("event_log_bytes", 0)
# Data was erased, and the file has not been vacuumed since.
VACUUM_DUE = MetadataKey[bool]("vacuum_due", False)
