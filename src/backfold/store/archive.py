"""The archive: messages and checkpoints by owner, on any `Database`.

A message is stored only together with all its ancestors, and a checkpoint only together with its
history. So an address that a checkpoint shows always resolves.
"""

import json
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from backfold.core.archive import Hit, Query, address, parse_address, search, searchable
from backfold.core.checkpoint import Checkpoint
from backfold.core.errors import AddressError
from backfold.core.history import History
from backfold.core.messages import Json, Message
from backfold.core.quoting import one_line, well_formed
from backfold.store.database import Database
from backfold.wire import wire_format

BATCH = 500
TITLE_CHARS = 80

_ANCESTRY = """
    WITH RECURSIVE line (id, parent, depth) AS (
        SELECT id, parent, 0 FROM messages WHERE owner = ? AND id = ?
        UNION ALL
        SELECT m.id, m.parent, depth + 1 FROM line, messages m
        WHERE m.owner = ? AND m.id = line.parent)
"""


@dataclass(frozen=True, slots=True)
class Conversation:
    """One line of stored history, named by its newest stored message."""

    head: str
    length: int
    format: str
    title: str
    updated: float

    @property
    def address(self) -> str:
        return address(Message("user", (), id=self.head))


class Archive:
    def __init__(self, database: Database) -> None:
        self._db = database

    def close(self) -> None:
        self._db.close()

    def save(self, owner: str, format: str, history: History) -> None:
        """Store the messages of `history` that are not stored yet."""
        with self._db.transaction():
            self._save(owner, format, history)

    def commit(
        self, owner: str, format: str, settings: str, history: History, checkpoint: Checkpoint
    ) -> Checkpoint:
        """Store a checkpoint with its history. If a racing process won, return its checkpoint."""
        key = (owner, checkpoint.head, settings, checkpoint.generation)
        with self._db.transaction():
            self._save(owner, format, history)
            if self._db.query(
                "INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT DO NOTHING RETURNING 1",
                (*key, checkpoint.length, time.time(), checkpoint.to_json()),
            ):
                return checkpoint
            return self.checkpoint(*key)

    def newest(self, owner: str, settings: str, ids: Sequence[str]) -> tuple[str, int] | None:
        """Head and generation of the last checkpoint on any of these ids, given oldest first."""
        for stop in range(len(ids), 0, -BATCH):
            batch = ids[max(0, stop - BATCH) : stop]
            found = self._db.query(
                "SELECT head, generation FROM checkpoints WHERE owner = ? AND settings = ? "
                f"AND head IN ({_marks(batch)})",
                (owner, settings, *batch),
            )
            if found:
                head, generation = max(found, key=lambda row: (batch.index(row[0]), row[1]))
                return head, generation
        return None

    def checkpoint(self, owner: str, head: str, settings: str, generation: int) -> Checkpoint:
        rows = self._db.query(
            "SELECT record FROM checkpoints "
            "WHERE owner = ? AND head = ? AND settings = ? AND generation = ?",
            (owner, head, settings, generation),
        )
        if not rows:
            raise AddressError("The conversation was forgotten meanwhile. Send the request again.")
        return Checkpoint.from_json(rows[0][0])

    def checkpoints(self, owner: str, head: str) -> list[tuple[str, Checkpoint]]:
        """Every checkpoint on `head` and its ancestors, oldest first, each with its settings."""
        rows = self._db.query(
            f"{_ANCESTRY} SELECT settings, record FROM line, checkpoints "
            "WHERE owner = ? AND head = line.id ORDER BY length, generation, created",
            (owner, head, owner, owner),
        )
        return [(settings, Checkpoint.from_json(record)) for settings, record in rows]

    def message(self, owner: str, prefix: str) -> Message:
        """The one message whose id starts with `prefix`."""
        rows = self._db.query(
            "SELECT id, format, item FROM messages WHERE owner = ? AND id >= ? AND id < ? LIMIT 2",
            (owner, prefix, prefix + "g"),
        )
        if not rows:
            raise AddressError(
                f"Nothing is stored at m{prefix}. Check the address and the store, or search."
            )
        if len(rows) > 1:
            raise AddressError(f"m{prefix} is ambiguous. Use m{rows[0][0]} or m{rows[1][0]}.")
        return _message(*rows[0])

    def items(self, owner: str, head: str) -> tuple[str, list[Json]]:
        """The format and the wire items of the history that ends at the id `head`."""
        rows = self._db.query(
            f"{_ANCESTRY} SELECT format, item FROM line, messages m "
            "WHERE m.owner = ? AND m.id = line.id ORDER BY depth DESC",
            (owner, head, owner, owner),
        )
        if not rows:
            raise AddressError(f"No conversation is stored at m{head}. List the stored ones.")
        return rows[-1][0], [json.loads(item) for _, item in rows]

    def search(self, owner: str, query: Query, limit: int) -> list[Hit]:
        """Search all that the owner has stored. The index is built here, not at a cut."""
        while self._db.query("SELECT 1 FROM unindexed LIMIT 1"):
            with self._db.transaction():
                numbers = self._db.query(
                    f"SELECT number FROM unindexed ORDER BY 1 LIMIT {BATCH * 4}"
                )
                self._db.index(self._texts([number for (number,) in numbers]))
                self._db.execute_many("DELETE FROM unindexed WHERE number = ?", numbers)
        rows = self._db.candidates(owner, [_indexable(term) for term in query.terms])
        return search((_message(*row) for row in rows), query, limit)

    def conversations(self, owner: str) -> list[Conversation]:
        """Most recently stored first."""
        rows = self._db.query(
            "SELECT head, length, format, title, updated FROM conversations WHERE owner = ? "
            "ORDER BY updated DESC",
            (owner,),
        )
        return [Conversation(*row) for row in rows]

    def resolve(self, owner: str, text: str) -> str:
        """The full id behind an address."""
        return self.message(owner, parse_address(text)[0]).id

    def stored_length(self, owner: str, history: History) -> int:
        """How many of the first messages of `history` are stored."""

        def is_missing(message: Message) -> bool:
            statement = "SELECT 1 FROM messages WHERE owner = ? AND id = ?"
            return not self._db.query(statement, (owner, message.id))

        return bisect_left(history, True, key=is_missing)

    def forget(self, owner: str, heads: Sequence[str]) -> int:
        """Delete the conversations that end at these ids, sparing what others share with them.

        Returns how many messages were deleted.
        """
        with self._db.transaction():
            deleted = sum(self._forget(owner, head) for head in heads)
        self._db.scrub()
        return deleted

    def _save(self, owner: str, format: str, history: History) -> None:
        stored = self.stored_length(owner, history)
        if stored == len(history):
            return
        new = history[stored:]
        parents = [history[stored - 1].id if stored else "", *(message.id for message in new)]
        ((last,),) = self._db.query("SELECT coalesce(max(number), 0) FROM messages")
        self._db.execute_many(
            "INSERT INTO messages (owner, id, parent, format, item) VALUES (?, ?, ?, ?, ?)",
            (
                (owner, m.id, p, format, json.dumps(m.item))
                for m, p in zip(new, parents, strict=False)
            ),
        )
        self._db.query(
            "INSERT INTO unindexed SELECT number FROM messages WHERE number > ?", (last,)
        )
        self._db.query(
            "DELETE FROM conversations WHERE owner = ? AND head = ?", (owner, parents[0])
        )
        self._db.query(
            "INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?)",
            (owner, history.head, len(history), format, _title(history), time.time()),
        )

    def _forget(self, owner: str, head: str) -> int:
        deleted = 0
        self._db.query("DELETE FROM conversations WHERE owner = ? AND head = ?", (owner, head))
        has_child = "SELECT 1 FROM messages WHERE owner = ? AND parent = ? LIMIT 1"
        while head and not self._db.query(has_child, (owner, head)):
            key = (owner, head)
            rows = self._db.query(
                "SELECT number, parent FROM messages WHERE owner = ? AND id = ?", key
            )
            if not rows:
                break
            ((number, head),) = rows
            if not self._db.query("DELETE FROM unindexed WHERE number = ? RETURNING 1", (number,)):
                self._db.unindex(self._texts([number]))
            self._db.query("DELETE FROM checkpoints WHERE owner = ? AND head = ?", key)
            self._db.query("DELETE FROM messages WHERE number = ?", (number,))
            deleted += 1
        return deleted

    def _texts(self, numbers: Sequence[int]) -> Iterator[tuple[int, str]]:
        rows = self._db.query(
            f"SELECT number, id, format, item FROM messages WHERE number IN ({_marks(numbers)})",
            numbers,
        )
        for number, *row in rows:
            yield number, _indexable("\n".join(map(searchable, _message(*row).parts)).lower())


def _marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values)) or "NULL"


def _message(id: str, format: str, text: str) -> Message:
    item = json.loads(text)
    message = wire_format(format).read(item)
    message.id, message.item = id, item
    return message


def _indexable(text: str) -> str:
    return well_formed(text).replace("\0", " ")


def _title(history: History) -> str:
    prompts = (message.text for message in history[:20] if message.role == "user")
    typed = (text for text in prompts if text.strip() and not text.lstrip().startswith(("<", "#")))
    return _indexable(one_line(next(typed, history[0].text), TITLE_CHARS))
