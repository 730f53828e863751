"""Upgrades of the library format. A released migration is never edited, so none uses the other modules' queries."""

import sqlite3
from collections.abc import Callable

from streamer.library.migrations.format_2 import migrate_to_format_2
from streamer.library.migrations.format_3 import migrate_to_format_3

# Each format version, and the function that upgrades the preceding version to it inside an open transaction.
MIGRATIONS: dict[int, Callable[[sqlite3.Connection], None]] = {2: migrate_to_format_2, 3: migrate_to_format_3}
FORMAT_VERSION = max(MIGRATIONS)
