"""The map from operation names to handlers.

A handler takes a validated request and returns its reply. It opens its own transactions, and does all file I/O outside
them: a stalled network mount must not block the library lock. A handler may instead return its last transaction as a
`Commit`, which makes the write atomic with the reply that is stored for its `request_id`.
"""

from collections.abc import Callable, Mapping
from typing import Any

from streamer.context import LibraryContext
from streamer.indexing.factory import create_copy_promoter
from streamer.recognition.answer_sync import AnswerSync
from streamer.recognition.verification import FaceVerifier
from streamer.service.answers import AnswerHandlers
from streamer.service.commit import Commit, defer_to_commit
from streamer.service.embeddings import EmbeddingHandler
from streamer.service.enrollment import EnrollmentHandlers
from streamer.service.explanation import ExplanationHandler
from streamer.service.face_redaction import FaceRedactionHandler
from streamer.service.forgetting import ForgetHandler
from streamer.service.history import HistoryHandlers
from streamer.service.locator import SourceLocator
from streamer.service.maintenance import MaintenanceHandlers, PackSwitcher
from streamer.service.manual_tracks import ManualTrackHandlers
from streamer.service.people import PeopleHandlers
from streamer.service.playback import PlaybackHandlers
from streamer.service.questions import QuestionHandlers
from streamer.service.removal import RemovalHandlers
from streamer.service.search import SearchHandlers
from streamer.service.sources import SourceHandlers
from streamer.service.status import StatusHandlers
from streamer.service.supervisor import IndexerSupervisor
from streamer.service.tracks import TrackHandlers
from streamer.service.visits import VisitHandlers
from streamer.workers.job_runner import JobRunner

type Handler = Callable[[Any], Mapping[str, object] | Commit[Mapping[str, object]]]


def create_handlers(
    context: LibraryContext,
    supervisor: IndexerSupervisor,
    job_runner: JobRunner,
    pack_switcher: PackSwitcher,
    playback: PlaybackHandlers,
) -> dict[str, Handler]:
    """Construct the handlers from their collaborators, and return one for each key of `OPERATIONS`."""
    settings, database, pack, predictor = context.settings, context.database, context.pack, context.predictor
    locator = SourceLocator(database)
    sources = SourceHandlers(database, locator, context.hints, supervisor)
    copy_promoter = create_copy_promoter(context, job_runner.run_job)
    removal = RemovalHandlers(settings, database, locator, predictor, context.mentions, copy_promoter, supervisor)
    status = StatusHandlers(settings, database, locator, predictor, context.counters, supervisor)
    questions = QuestionHandlers(database, locator, predictor)
    answer_sync = AnswerSync(predictor, context.mentions)
    answers = AnswerHandlers(pack, context.people, answer_sync)
    manual_tracks = ManualTrackHandlers(database, locator, pack, predictor, context.people, job_runner)
    history = HistoryHandlers(database, answer_sync, answers, manual_tracks)
    tracks = TrackHandlers(database, locator, job_runner)
    people = PeopleHandlers(database, locator, pack, predictor, context.people, context.hints)
    enrollment = EnrollmentHandlers(database, pack, context.people, answer_sync, job_runner, settings.library)
    search = SearchHandlers(database, locator, pack, predictor, job_runner, temporary_root=settings.library)
    maintenance = MaintenanceHandlers(settings, database, pack, pack_switcher, supervisor)
    visits = VisitHandlers(database, locator, FaceVerifier(pack), context.events, supervisor)
    return {
        "add": sources.add_source,
        "sources": sources.list_sources,
        "reindex": sources.reindex_sources,
        "unwatch": sources.unwatch_directory,
        "remove": playback.clear_cache_after(removal.remove_sources),
        "exclude": playback.clear_cache_after(removal.update_exclusions),
        "progress": status.get_progress,
        "status": status.get_status,
        "questions": questions.get_questions,
        "tag": defer_to_commit(answers.label_tracks),
        "ignore": defer_to_commit(answers.ignore_tracks),
        "skip": defer_to_commit(answers.skip_tracks),
        "reject": defer_to_commit(answers.reject_label),
        "not_a_face": defer_to_commit(answers.hide_tracks),
        "same": defer_to_commit(answers.add_must_link),
        "different": defer_to_commit(answers.add_cannot_link),
        "rename": defer_to_commit(answers.rename_person),
        "merge": defer_to_commit(answers.merge_people),
        "split_person": defer_to_commit(answers.split_person),
        "review": defer_to_commit(answers.review_tracks),
        "reinstate": defer_to_commit(answers.reinstate_tracks),
        "undo": defer_to_commit(history.undo_answer),
        "redo": history.redo_answer,
        "history": defer_to_commit(history.list_answers),
        "dismissed": defer_to_commit(history.list_dismissed),
        "split_track": manual_tracks.split_track,
        "add_appearance": manual_tracks.add_appearance,
        "tracks": tracks.list_tracks,
        "explain": defer_to_commit(ExplanationHandler(predictor).explain_name),
        "export": tracks.export_sources,
        "embeddings": EmbeddingHandler(database, locator, pack).list_embeddings,
        "constraints": tracks.list_constraints,
        "face": tracks.get_crop,
        "frame": tracks.get_frame,
        "playback": playback.get_playback,
        "segment": playback.get_segment,
        "redaction_plan": FaceRedactionHandler(database, locator, pack).plan_redaction,
        "replay": tracks.replay_events,
        "people": people.list_people,
        "names": people.list_names,
        "add_people": people.add_people,
        "enroll": enrollment.enroll_person,
        "portraits": defer_to_commit(enrollment.list_portraits),
        "unenroll": defer_to_commit(enrollment.delete_portraits),
        "add_hints": people.add_hints,
        "forget": playback.clear_cache_after(ForgetHandler(database, pack, predictor, context.mentions).forget_person),
        "name_stream": visits.name_stream,
        "visits": visits.list_visits,
        "snapshot": defer_to_commit(visits.get_snapshot),
        "live_frame": visits.get_live_frame,
        "find": search.find_people,
        "find_photo": search.find_by_photo,
        "appearances": search.list_appearances,
        "together": search.list_person_pairs,
        "backup": maintenance.create_backup,
        "check": maintenance.check_integrity,
        "switch_pack": maintenance.switch_pack,
    }
