"""The components of an open library, wired together."""

from contextlib import suppress
from dataclasses import dataclass

from streamer.counters import Counters
from streamer.errors import StorageError
from streamer.events.bus import EventBus
from streamer.events.presences import end_interrupted_presences
from streamer.library import purge, uploads
from streamer.library.database import Database
from streamer.recognition.calibration import ActivePack
from streamer.recognition.hints import HintIndexer
from streamer.recognition.mentions import MentionIndex
from streamer.recognition.people import PersonRegistry
from streamer.recognition.predictor import Predictor
from streamer.settings import Settings


@dataclass(frozen=True)
class LibraryContext:
    """The components of an open library. Each holds references to its collaborators, and none to the context."""

    settings: Settings
    database: Database
    events: EventBus
    counters: Counters
    pack: ActivePack
    predictor: Predictor
    mentions: MentionIndex
    people: PersonRegistry
    hints: HintIndexer

    def close(self) -> None:
        """Close the database, after any transaction in progress."""
        self.database.close()


def open_context(settings: Settings) -> LibraryContext:
    """Open or create the library at `settings.library`. The caller must hold the lock file of that directory.

    Neither the pack nor the learner is loaded until it is needed.
    """
    database = Database(settings.library)
    purge.purge_if_due(database)
    uploads.relocate_uploads(database)
    events = EventBus(database)
    with suppress(StorageError), database.transaction() as tx:  # On a full disk, the indexer retries this.
        end_interrupted_presences(tx, events)
    counters = Counters()
    pack = ActivePack(database, settings)
    predictor = Predictor(settings, pack, events, counters)
    mentions = MentionIndex(predictor)
    people = PersonRegistry(mentions)
    hints = HintIndexer(mentions, people, predictor, folders_are_people=settings.folders_are_people)
    return LibraryContext(settings, database, events, counters, pack, predictor, mentions, people, hints)
