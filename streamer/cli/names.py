"""Groups the unquoted words of a command line into the names of known people."""

import functools

from streamer.errors import BadRequestError, NotFoundError
from streamer.protocol.replies import Call

_MAX_NAME_WORDS = 8


def group_name_words(call: Call, words: list[str]) -> list[str]:
    """Return `words` joined into known names, preferring short ones, so that `Ada Grace` stays two people.

    If there is no such grouping, the words that follow the known names are returned as one name.
    """

    def is_known(name: str) -> bool:
        try:
            call("people", name=name, source=0)  # No source has id 0, so no screen time is computed.
        except NotFoundError, BadRequestError:
            return False
        return True

    @functools.cache
    def group_from(start: int) -> tuple[int, list[str]]:
        """Return the number of words from `start` on that no known name covers, and their best grouping."""
        best = (len(words) - start, [" ".join(words[start:])] if start < len(words) else [])
        for stop in range(start + 1, min(start + _MAX_NAME_WORDS, len(words)) + 1):
            if best[0] and is_known(name := " ".join(words[start:stop])):
                unknown_count, names = group_from(stop)
                best = min(best, (unknown_count, [name, *names]), key=lambda grouping: grouping[0])
        return best

    return group_from(0)[1] if len(words) > 1 else words
