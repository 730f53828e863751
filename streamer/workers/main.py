"""Entry point of a worker process. Runs the jobs that the parent sends, one at a time."""

import faulthandler
import gc
import os
import pickle
import traceback

from streamer.errors import CastlistError, find_resource_error
from streamer.workers.process import ParentChannel

# Indexing files has a lower CPU priority than requests and live streams.
NICENESS = 10
# The parent kills a job at its timeout. If the parent has exited and the job holds the GIL, faulthandler ends the
# process this much later.
TIMEOUT_GRACE_S = 5.0


def execute_job(message: bytes) -> bytes:
    """Run the pickled `(job, args, timeout_s)` in `message`, and return the pickled outcome `(result, error)`."""
    try:
        job, args, timeout_s = pickle.loads(message)
        faulthandler.dump_traceback_later(timeout_s + TIMEOUT_GRACE_S, exit=True)
        return pickle.dumps((job(*args), None))
    except Exception as error:
        if (known_error := find_resource_error(error)) or isinstance(error, CastlistError):
            return pickle.dumps((None, known_error or error))
        # A third-party exception may not be picklable, or may cause a heavy import in the parent.
        portable_error = RuntimeError(f"{type(error).__name__}: {error}")
        portable_error.add_note(traceback.format_exc())
        return pickle.dumps((None, portable_error))
    finally:
        faulthandler.cancel_dump_traceback_later()


def main() -> None:
    """Acknowledge and execute each job, until the parent closes the pipe."""
    os.nice(NICENESS)
    parent = ParentChannel()
    gc.disable()  # The first job is the warm-up, whose imports create many objects and no garbage.
    while True:
        message = parent.receive_message()
        parent.send_message(b"started")
        parent.send_message(execute_job(message))
        if not gc.isenabled():
            gc.freeze()
            gc.enable()


if __name__ == "__main__":
    main()
