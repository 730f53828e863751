"""The final step of a handler, which the dispatcher runs in the transaction that also stores its reply."""

from collections.abc import Callable
from functools import wraps

from streamer.library.database import Transaction

type Commit[Reply] = Callable[[Transaction], Reply]


def defer_to_commit[Request, Reply](
    handler: Callable[[Transaction, Request], Reply],
) -> Callable[[Request], Commit[Reply]]:
    """Adapt a `handler` that needs only a transaction, and does no file I/O."""

    @wraps(handler)
    def create_commit(request: Request) -> Commit[Reply]:
        return lambda tx: handler(tx, request)

    return create_commit
