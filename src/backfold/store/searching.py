"""Finding the stored messages that may match a query, newest first.

A cut pays nothing for search. An owner's messages are indexed up to some number, and the newer
ones are scanned. Searches move that mark on, a moment's work at a time, once the scan gets long.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from backfold.core.archive import searchable
from backfold.core.errors import StoreError
from backfold.core.messages import Message
from backfold.core.quoting import well_formed
from backfold.store.database import Record
from backfold.store.records import BATCH, COLUMNS, Db, marks, message_in

SCAN_MESSAGES = 2_000
"""So many are scanned in about the time that a look-up takes, and are not worth indexing."""
INDEX_SECONDS = 2.0
MAX_PATTERNS = 4
_TOP = 2**62
_PLAIN = re.compile("[a-z0-9_]+(?!\u0307)|[^\0-\x7f\u0307\ufffd]")


def candidates(db: Db, owner: str, terms: Sequence[str]) -> Iterator[Message]:
    with suppress(StoreError):  # A store that cannot be written can still be scanned.
        build_index(db, owner, INDEX_SECONDS)
    long = [storable(term) for term in terms if len(term) >= 3]
    mark = indexed_upto(db, owner) if long else 0
    patterns = _patterns(terms)
    select = (
        f"SELECT number, {COLUMNS} FROM messages WHERE {f'{db.item_like} AND ' * len(patterns)}"
    )
    below, size = _TOP, 16
    while below:
        rows = db.query(
            f"{select} owner = ? AND number > ? AND number < ? ORDER BY number DESC LIMIT ?",
            (*patterns, owner, mark, below, size),
        )
        yield from (message_in(db, row[1:]) for row in rows)
        below, size = rows[-1][0] if len(rows) == size else 0, min(BATCH, size * 4)
    below, size = mark + 1, 16
    while below > 1 and (numbers := db.lookup(owner, long, below, size)):
        rows = db.query(
            f"{select} owner = ? AND number IN ({marks(numbers)}) ORDER BY number DESC",
            (*patterns, owner, *numbers),
        )
        yield from (message_in(db, row[1:]) for row in rows)
        below, size = numbers[-1] if len(numbers) == size else 0, min(BATCH, size * 4)


def build_index(db: Db, owner: str, seconds: float) -> bool:
    """Index the oldest messages for about this long. Returns whether none is left that needs it."""
    deadline = time.monotonic() + seconds
    unindexed = "FROM messages WHERE owner = ? AND number > ? ORDER BY number LIMIT"
    while db.query(
        f"SELECT 1 {unindexed} 1 OFFSET ?", (owner, indexed_upto(db, owner), SCAN_MESSAGES)
    ):
        if time.monotonic() > deadline:
            return False
        with db.transaction(owner):
            mark = indexed_upto(db, owner)
            if rows := db.query(f"SELECT number, {COLUMNS} {unindexed} ?", (owner, mark, BATCH)):
                db.index(owner, index_texts(db, rows))
                db.query(
                    "INSERT INTO indexed VALUES (?, ?) "
                    "ON CONFLICT (owner) DO UPDATE SET upto = excluded.upto",
                    (owner, rows[-1][0]),
                )
    return True


def indexed_upto(db: Db, owner: str) -> int:
    rows = db.query("SELECT upto FROM indexed WHERE owner = ?", (owner,))
    return rows[0][0] if rows else 0


def index_texts(db: Db, rows: Sequence[Record]) -> list[tuple[int, str]]:
    """Each distinct word once. To change this is to change the format, as deleting repeats it."""
    texts = []
    for row in rows:
        text = " ".join(map(searchable, message_in(db, row[1:]).parts)).lower()
        texts.append((row[0], storable(" ".join(dict.fromkeys(text.split())))))
    return texts


def storable(text: str) -> str:
    return well_formed(text).replace("\0", "\ufffd")


def _patterns(terms: Sequence[str]) -> list[str]:
    """What a match's stored JSON must hold, however it is escaped and whatever its case."""
    runs = {
        run if run.isascii() else "u" + run.encode("utf-16-be", "surrogatepass")[-2:].hex()
        for term in terms
        for run in _PLAIN.findall(term)
        if run.isascii() or (run == run.upper() and not run.islower())
    }
    return [f"%{run}%" for run in sorted(runs, key=len, reverse=True)[:MAX_PATTERNS]]
