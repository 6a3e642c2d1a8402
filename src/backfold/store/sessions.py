"""A named session's place in the archive: its head, its notes, its cuts and its spilled outputs."""

import json
import time

from backfold.core.checkpoint import Checkpoint
from backfold.core.errors import SettingsError, StoreError
from backfold.core.history import History
from backfold.core.messages import Json, Message
from backfold.store import forgetting, records
from backfold.store.archive import Archive
from backfold.store.records import checked, checksum


class SessionLog:
    def __init__(self, archive: Archive, owner: str, name: str, format: str) -> None:
        self.scope = forgetting.session_scope(name)
        self._archive, self._db = archive, archive.db
        self._owner, self._name, self._format = owner, name, format
        self._seen: tuple[str, int] | None = None
        """The head and checksum that were last read or written. A write needs them unchanged."""
        self._variants: dict[str, Json] = {}
        """By position, our items that differ from the stored one with their id: in their
        reasoning, say, which an id ignores and a provider does not."""

    def load(self) -> tuple[Json, list[Json]]:
        """The notes and the wire items; both empty if nothing is stored under this name."""
        rows = self._db.query(
            "SELECT format, head, checksum, record FROM sessions WHERE owner = ? AND name = ?",
            (self._owner, self._name),
        )
        self._seen, self._variants = None, {}
        if not rows:
            return {}, []
        ((format, head, stored, text),) = rows
        record = json.loads(checked(self._db, stored, text, head, format))
        if format != self._format:
            raise SettingsError(
                f"The session {self._name!r} is in the {format} format. Set the format to {format}."
            )
        self._seen, self._variants = (head, stored), record["variants"]
        items = self._archive.items(self._owner, head)[1] if head else []
        return record["notes"], [self._variants.get(str(n), item) for n, item in enumerate(items)]

    def save(self, history: History, start: int, notes: Json, spill: Message | None = None) -> None:
        """Make `history`, which is new from `start`, the session's. All or nothing."""
        with self._db.transaction(self._owner):
            if self._stored(self._name) != self._seen:
                raise StoreError(
                    f"The session {self._name!r} was changed or forgotten elsewhere, so nothing "
                    "was added. Open it again to go on from there."
                )
            variants = dict(self._variants)
            for position in range(
                start, records.save(self._db, self._owner, self._format, history)
            ):
                ours = history[position]
                if ours.item and self._archive.message(self._owner, ours.id).item != ours.item:
                    variants[str(position)] = ours.item
            if spill is not None:
                self._spill(spill, len(history))
            seen = self._write(self._name, history, notes, variants)
        self._seen, self._variants = seen, variants

    def branch(self, name: str, history: History, notes: Json, *, whole: bool) -> None:
        """Start another session with `history`, a prefix of ours, and its cuts and outputs."""
        with self._db.transaction(self._owner):
            if self._stored(name) is not None:
                raise SettingsError(f"There already is a session {name!r}. Choose another name.")
            records.save(self._db, self._owner, self._format, history)
            variants = {n: item for n, item in self._variants.items() if int(n) < len(history)}
            self._write(name, history, notes, variants)
            for settings, checkpoint in self._archive.checkpoints(self._owner, history.head):
                if settings.startswith(self.scope):
                    theirs = forgetting.session_scope(name) + settings.removeprefix(self.scope)
                    self._archive.insert_checkpoint(self._owner, theirs, checkpoint)
            # An output is spilled before its result is appended.
            self._db.query(
                "INSERT INTO spills SELECT owner, ?, id, length FROM spills "
                "WHERE owner = ? AND name = ? AND length < ?",
                (name, self._owner, self._name, len(history) + whole),
            )

    def checkpoints(self, head: str, settings: str) -> list[Checkpoint]:
        """Those made under these settings, oldest first."""
        found = self._archive.checkpoints(self._owner, head)
        return [checkpoint for theirs, checkpoint in found if theirs == settings]

    def spills(self) -> list[tuple[int, str]]:
        """For each spilled output, oldest first: how long the history was, and its id."""
        rows = self._db.query(
            "SELECT length, id FROM spills WHERE owner = ? AND name = ? ORDER BY length",
            (self._owner, self._name),
        )
        return [(length, id) for length, id in rows]

    def forget(self) -> None:
        forgetting.forget(self._db, self._owner, [], [self._name])

    def _stored(self, name: str) -> tuple[object, ...] | None:
        statement = "SELECT head, checksum FROM sessions WHERE owner = ? AND name = ?"
        return next(iter(self._db.query(statement, (self._owner, name))), None)

    def _write(self, name: str, history: History, notes: Json, variants: Json) -> tuple[str, int]:
        head, text = history.head, json.dumps({"notes": notes, "variants": variants})
        stored = checksum(text, head, self._format)
        self._db.query(
            "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (owner, name) "
            "DO UPDATE SET head = excluded.head, length = excluded.length, "
            "updated = excluded.updated, checksum = excluded.checksum, record = excluded.record",
            (self._owner, name, head, len(history), self._format, time.time(), stored, text),
        )
        return head, stored

    def _spill(self, output: Message, length: int) -> None:
        key = (self._owner, output.id)
        if not self._db.query("SELECT 1 FROM messages WHERE owner = ? AND id = ?", key):
            records.insert(self._db, self._owner, "chat", 0, [output])
        self._db.query(
            "INSERT INTO spills VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
            (self._owner, self._name, output.id, length),
        )
