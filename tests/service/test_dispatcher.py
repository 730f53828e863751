"""Dispatching: the handler map, when predictions are updated, and what a light command imports."""

import inspect
import subprocess
import sys
from unittest import mock

import pytest

from streamer.errors import CastlistError
from streamer.library import people, source_states, state
from streamer.protocol.operations import OPERATIONS
from streamer.service.commit import Commit
from streamer.service.handlers import create_handlers
from streamer.service.playback import PlaybackHandlers


def has_stale_predictions(library):
    with library.context.database.transaction() as tx:
        return state.PREDICTIONS_STALE.get(tx)


@pytest.mark.parametrize("op", OPERATIONS)
def test_handler_has_request_and_reply_types_of_its_operation(service, op):
    playback = PlaybackHandlers(service.context.database)
    handlers = create_handlers(service.context, service.supervisor, mock.Mock(), mock.Mock(), playback)
    assert handlers.keys() == OPERATIONS.keys()
    parameter_types, operation = inspect.get_annotations(inspect.unwrap(handlers[op])), OPERATIONS[op]
    assert parameter_types["request"] == operation.request
    assert parameter_types["return"] in (operation.reply, Commit[operation.reply])


def test_unexpected_exception_is_logged_and_reported_as_failed(service, caplog):
    with (
        mock.patch.object(people, "list_known_names", side_effect=KeyError("detail")),
        pytest.raises(CastlistError, match="names failed: KeyError") as raised,
    ):
        service.call("names")
    assert raised.value.code == "failed"
    assert "detail" in caplog.text


def test_polling_updates_predictions_only_once_indexing_is_idle(library):
    library.add_single_person_video("/v/a.mp4", library.create_identity(), 3)
    with library.context.database.transaction() as tx:
        queued_id = source_states.create_source(tx, "/v/b.mp4", "video", "queued")
    assert not library.call("status")["idle"] and not library.call("progress")["idle"]
    assert has_stale_predictions(library)

    with library.context.database.transaction() as tx:
        source_states.mark_file_done(tx, queued_id)
    assert library.call("progress")["idle"]
    assert not has_stale_predictions(library)


def test_status_imports_no_decoder_model_or_compiler(library, service):
    library.add_single_person_video("/v/a.mp4", library.create_identity(), 3)
    script = """
import sys
from streamer.service.dispatcher import Service
from streamer.settings import Settings
print(Service(Settings(library=sys.argv[1])).call("status")["tracks"])
print(sorted(sys.modules.keys() & {"av", "cv2", "numba", "onnxruntime", "PIL"}))
"""
    output = subprocess.check_output([sys.executable, "-c", script, service.settings.library], text=True)
    assert output.splitlines() == ["3", "[]"]
