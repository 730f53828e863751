"""SHA-256 digests of the names and texts that `forget` erased, so that reading them again does not restore them."""

import hashlib
from collections.abc import Collection, Iterable
from typing import Literal

from streamer.hints.name_matching import NameMatcher, list_full_name_keys, list_phrase_keys
from streamer.library import people
from streamer.library.database import ID_LIST, Transaction, encode_ids
from streamer.library.state import MetadataKey
from streamer.protocol.names import compute_name_key, list_inverted_names

type TextKind = Literal["name", "name_key", "text", "title"]

_MAX_NAME_KEY_CHARS = MetadataKey[int]("max_forgotten_key_chars", 0)


def compute_digest(kind: TextKind, text: str) -> str:
    """Return the hexadecimal digest of `text`. It differs for each `kind`."""
    return hashlib.sha256(f"{kind}:{text}".encode(errors="surrogatepass")).hexdigest()


def add_texts(tx: Transaction, kind: TextKind, texts: Iterable[str]) -> None:
    """Record that `texts` were erased."""
    tx.execute_many(
        "INSERT OR IGNORE INTO forgotten_digests (digest) VALUES (?)", ([compute_digest(kind, text)] for text in texts)
    )


def is_text_forgotten(tx: Transaction, kind: TextKind, text: str) -> bool:
    """Return True if `text` was erased or, unless it is a name, contains a name that was."""
    return bool(_filter_erased(tx, kind, [text])) or (kind != "name" and contains_name(tx, text))


def _filter_erased(tx: Transaction, kind: TextKind, texts: Iterable[str]) -> list[str]:
    texts_by_digest = {compute_digest(kind, text): text for text in texts}
    sql = f"SELECT digest FROM forgotten_digests WHERE digest IN {ID_LIST}"
    return [texts_by_digest[digest] for digest in tx.fetch_column(sql, encode_ids(texts_by_digest))]


def add_names(tx: Transaction, names: Collection[str]) -> None:
    """Record that `names` were erased, in any letter case and spacing."""
    add_texts(tx, "name", map(compute_name_key, names))
    keys = [key for name in names for key in list_full_name_keys(name)]
    add_texts(tx, "name_key", keys)
    _MAX_NAME_KEY_CHARS.set(tx, max([_MAX_NAME_KEY_CHARS.get(tx), *map(len, keys)]))


def contains_name(tx: Transaction, text: str) -> bool:
    """Return True if `text` has the whole of an erased name, other than inside the name of somebody else."""
    max_key_chars = _MAX_NAME_KEY_CHARS.get(tx)
    for key in _filter_erased(tx, "name_key", list_phrase_keys(text, max_key_chars)) if max_key_chars else ():
        other_ids = dict(tx.fetch_all("SELECT name, id FROM people WHERE instr(key, ?1) AND key != ?1", key))
        if not other_ids or 0 in dict(NameMatcher(other_ids | {key: 0}).find_mentions(text)):
            return True
    return False


def readmit_name(tx: Transaction, name: str) -> None:
    """Let texts with `name` be stored again, because the user has given that name."""
    digests = encode_ids(compute_digest("name_key", key) for key in list_full_name_keys(name))
    tx.execute(f"DELETE FROM forgotten_digests WHERE digest IN {ID_LIST}", digests)


def is_name_forgotten(tx: Transaction, name: str) -> bool:
    """Return True if `name`, which may have the surname first, was erased and the user has not given it again."""
    keys = map(compute_name_key, (name, *list_inverted_names(name)))
    return any(is_text_forgotten(tx, "name", key) for key in keys) and people.find_by_external_name(tx, name) is None
