"""The archive: messages and checkpoints by owner, on any `Database`.

A checkpoint is stored only together with its history, so every address that it shows resolves.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from backfold.core.archive import Hit, Query, address, parse_address, search
from backfold.core.checkpoint import Checkpoint
from backfold.core.errors import AddressError
from backfold.core.history import History, read_history
from backfold.core.messages import Json, Message
from backfold.core.quoting import one_line
from backfold.store import forgetting, records, searching
from backfold.store.database import Record
from backfold.store.records import COLUMNS, Db, checked, checksum, marks
from backfold.wire import wire_format

TITLE_CHARS = 80


@dataclass(frozen=True, slots=True)
class Conversation:
    """One line of stored history, named by its newest stored message."""

    head: str
    length: int
    format: str
    title: str
    """Its first request; for a `Session`, its name."""
    updated: float

    @property
    def address(self) -> str:
        return address(Message("user", (), id=self.head))


class Archive:
    def __init__(self, database: Db) -> None:
        self.db = database

    def close(self) -> None:
        self.db.close()

    def save(self, owner: str, format: str, history: History) -> None:
        """Store the messages of `history` that are not stored yet."""
        with self.db.transaction(owner):
            self._save(owner, format, history)

    def commit(
        self, owner: str, format: str, settings: str, history: History, checkpoint: Checkpoint
    ) -> Checkpoint:
        """Store a checkpoint with its history. If a racing process won, return its checkpoint."""
        with self.db.transaction(owner):
            self._save(owner, format, history)
            if self.insert_checkpoint(owner, settings, checkpoint):
                return checkpoint
            return self.checkpoint(owner, checkpoint.head, settings, checkpoint.generation)

    def insert_checkpoint(self, owner: str, settings: str, checkpoint: Checkpoint) -> bool:
        """For use in a transaction that has stored its history. `False` if its key is taken."""
        head, generation, text = checkpoint.head, checkpoint.generation, checkpoint.to_json()
        values = (checkpoint.length, time.time(), checksum(text), text)
        return bool(
            self.db.query(
                "INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT DO NOTHING RETURNING 1",
                (owner, head, settings, generation, *values),
            )
        )

    def newest(self, owner: str, settings: str, ids: Sequence[str]) -> tuple[str, int] | None:
        """Head and generation of the last checkpoint on any of these ids, given oldest first."""
        for _, batch in records.backwards(ids):
            found = self.db.query(
                "SELECT head, generation FROM checkpoints WHERE owner = ? AND settings = ? "
                f"AND head IN ({marks(batch)})",
                (owner, settings, *batch),
            )
            if found:
                head, generation = max(found, key=lambda row: (batch.index(row[0]), row[1]))
                return head, generation
        return None

    def checkpoint(self, owner: str, head: str, settings: str, generation: int) -> Checkpoint:
        rows = self.db.query(
            "SELECT checksum, record FROM checkpoints "
            "WHERE owner = ? AND head = ? AND settings = ? AND generation = ?",
            (owner, head, settings, generation),
        )
        if not rows:
            raise AddressError("The conversation was forgotten meanwhile. Send the request again.")
        return Checkpoint.from_json(checked(self.db, *rows[0]))

    def checkpoints(self, owner: str, head: str) -> list[tuple[str, Checkpoint]]:
        """Every checkpoint on `head` and its ancestors, oldest first, each with its settings."""
        ids = [id for (id,) in records.line(self.db, owner, head, "id")]
        return [
            (settings, Checkpoint.from_json(checked(self.db, *stored)))
            for batch in records.batches(ids)
            for settings, *stored in self.db.query(
                "SELECT settings, checksum, record FROM checkpoints WHERE owner = ? "
                f"AND head IN ({marks(batch)}) ORDER BY length, generation, created",
                (owner, *batch),
            )
        ]

    def message(self, owner: str, prefix: str) -> Message:
        """The one message whose id starts with `prefix`."""
        rows = self.db.query(
            f"SELECT {COLUMNS} FROM messages WHERE owner = ? AND id >= ? AND id < ? "
            "ORDER BY id LIMIT 2",
            (owner, prefix, prefix + "g"),
        )
        if not rows:
            raise AddressError(
                f"Nothing is stored at m{prefix}. Check the address and the store, or search."
            )
        if len(rows) > 1:
            raise AddressError(f"m{prefix} is ambiguous. Use m{rows[0][0]} or m{rows[1][0]}.")
        return records.message_in(self.db, rows[0])

    def items(self, owner: str, head: str) -> tuple[str, list[Json]]:
        """The format and the wire items of the history that ends at the id `head`."""
        rows = records.line(self.db, owner, head, COLUMNS)
        if not rows:
            raise AddressError(f"No conversation is stored at m{head}. List the stored ones.")
        format = rows[-1][1]
        return format, [self._item_as(format, row) for row in rows]

    def history(self, owner: str, last: Message) -> History:
        format, items = self.items(owner, last.id)
        return read_history(items, wire_format(format).read)

    def search(self, owner: str, query: Query, limit: int) -> list[Hit]:
        """Search all that the owner has stored."""
        return search(searching.candidates(self.db, owner, query.terms), query, limit)

    def index(self, owner: str) -> None:
        """Bring the search index up to date now. Searches otherwise do so bit by bit."""
        searching.build_index(self.db, owner, inf)

    def owners(self) -> list[str]:
        statement = "SELECT owner FROM conversations UNION SELECT owner FROM sessions ORDER BY 1"
        return [owner for (owner,) in self.db.query(statement)]

    def conversations(self, owner: str) -> list[Conversation]:
        """Most recently stored first."""
        rows = self.db.query(
            "SELECT head, length, format, title, updated FROM conversations WHERE owner = ? "
            "UNION ALL SELECT head, length, format, name, updated FROM sessions WHERE owner = ? "
            "ORDER BY updated DESC",
            (owner, owner),
        )
        return [Conversation(*row) for row in rows]

    def resolve(self, owner: str, text: str) -> str:
        """The full id behind an address."""
        return self.message(owner, parse_address(text)[0]).id

    def stored_length(self, owner: str, history: History) -> int:
        """How many of the first messages of `history` are stored."""
        return records.stored_prefix(self.db, owner, history)[0]

    def forget(self, owner: str, heads: Sequence[str], *, scrub: bool = True) -> int:
        """Delete the conversations and sessions that end at these ids, sparing what others share.

        Returns how many messages were deleted. Scrubbing costs as much as the store is large, so
        a caller with many owners to go through may put it off, and call `scrub` once.
        """
        ends = set(heads)
        sessions = self.db.query("SELECT head, name FROM sessions WHERE owner = ?", (owner,))
        names = [name for head, name in sessions if head in ends]
        return forgetting.forget(self.db, owner, heads, names, scrub=scrub and bool(heads))

    def scrub(self) -> None:
        self.db.scrub(index=True)

    def forget_history(self, owner: str, history: History) -> int:
        """Delete what is stored of `history`, sparing what others share, and every session."""
        stored = self.stored_length(owner, history)
        return forgetting.forget(self.db, owner, [history[stored - 1].id], []) if stored else 0

    def _item_as(self, format: str, row: Record) -> Json:
        """Conversations in two formats may open with the same words, which are stored once."""
        if row[1] != format:
            message = records.message_in(self.db, row)
            if not (message.calls or message.results or message.media):
                return wire_format(format).write(message)
        return records.item_in(self.db, row)

    def _save(self, owner: str, format: str, history: History) -> None:
        stored = records.save(self.db, owner, format, history)
        if stored == len(history):
            return
        if stored:
            statement = "DELETE FROM conversations WHERE owner = ? AND head = ?"
            self.db.query(statement, (owner, history[stored - 1].id))
        self.db.query(
            "INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?)",
            (owner, history.head, len(history), format, _title(history), time.time()),
        )


def _title(history: History) -> str:
    prompts = (message.text for message in history[:20] if message.role == "user")
    typed = (text for text in prompts if text.strip() and not text.lstrip().startswith(("<", "#")))
    return searching.storable(one_line(next(typed, history[0].text), TITLE_CHARS))
