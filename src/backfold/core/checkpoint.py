"""The checkpoint: an immutable record of what stands in for history up to one message.

It holds its text as rendered and is never rendered again, so a request keeps its prefix across
restarts and upgrades. One type serves every policy.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TypeAlias

from backfold.core.history import History, Reader
from backfold.core.messages import Json, Role
from backfold.core.rows import Row, kept, note

UNDONE = "the cut before was undone"
"""The reason on a checkpoint that takes another back. It is stored, so it must not change."""


@dataclass(frozen=True, slots=True)
class Keep:
    """History messages `start` to `stop`, as they are."""

    start: int
    stop: int


@dataclass(frozen=True, slots=True)
class Edit:
    """One history message, changed."""

    index: int
    parts: list[tuple[int, str | None]]
    stripped: bool
    reason: str


@dataclass(frozen=True, slots=True)
class Note:
    """Text that Backfold added."""

    role: Role
    text: str
    reason: str


@dataclass(frozen=True, slots=True)
class Splice:
    """A wire item that the model has seen and the caller has not: a hidden recall exchange."""

    item: Json
    stripped: bool
    reason: str


Entry: TypeAlias = Keep | Edit | Note | Splice
_ENTRY_TYPES = {kind.__name__.lower(): kind for kind in (Keep, Edit, Note, Splice)}


@dataclass(frozen=True, slots=True, kw_only=True)
class Checkpoint:
    head: str
    """The id of the newest message when it was made."""
    length: int
    """How many history messages it stands for."""
    generation: int = 0
    """Among checkpoints on one head, the highest wins."""
    entries: tuple[Entry, ...]
    policy: str
    """Who planned it."""
    reason: str
    """Which trigger fired, counting what."""
    objection: str = ""
    """Why the gate turned down the chosen policy's own plan, if it did."""
    tokens_before: int = 0
    tokens_after: int = 0
    state: Json = field(default_factory=dict)
    """The policy's own notes for its next cut."""
    carried: Json | None = None
    """What the wire format rescued from dropped items, such as a cache mark."""

    def to_json(self) -> str:
        entries = [{"type": type(e).__name__.lower(), **_fields(e)} for e in self.entries]
        return json.dumps({**_fields(self), "entries": entries})

    @classmethod
    def from_json(cls, text: str) -> "Checkpoint":
        record = json.loads(text)
        entries = tuple(_ENTRY_TYPES[e.pop("type")](**e) for e in record.pop("entries"))
        return cls(entries=entries, **record)


def _fields(record: Checkpoint | Entry) -> Json:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def entries_of(rows: Sequence[Row]) -> tuple[Entry, ...]:
    entries: list[Entry] = []
    for row in rows:
        if row.index is None and row.source.item is not None:
            entries.append(Splice(row.source.item, row.stripped, row.reason))
        elif row.index is None:
            entries.append(Note(row.message.role, row.message.text, row.reason))
        elif row.original is not None:
            entries.append(Edit(row.index, sorted(row.edits.items()), row.stripped, row.reason))
        elif entries and isinstance(last := entries[-1], Keep) and last.stop == row.index:
            entries[-1] = Keep(last.start, row.index + 1)
        else:
            entries.append(Keep(row.index, row.index + 1))
    return tuple(entries)


def project(history: History, checkpoint: Checkpoint | None, read: Reader) -> list[Row]:
    """The working view: the checkpoint's entries, then every later message."""
    if checkpoint is None:
        return kept(history)
    rows: list[Row] = []
    for entry in checkpoint.entries:
        if isinstance(entry, Keep):
            rows += kept(history, entry.start, entry.stop)
        elif isinstance(entry, Note):
            rows.append(note(entry.text, entry.reason, entry.role))
        else:
            if isinstance(entry, Edit):
                row = Row(history[entry.index], entry.index).edited(dict(entry.parts), entry.reason)
            else:
                row = spliced(entry.item, read, entry.reason)
            rows.append(row.without_reasoning() if entry.stripped else row)
    return rows + kept(history, checkpoint.length)


def spliced(item: Json, read: Reader, reason: str) -> Row:
    message = read(item)
    message.item = item
    return Row(message, reason=reason)
