"""Rows: the working view, one message at a time, with where each came from.

Policies take rows and return rows. A row is a history message as it is, a history message with
some parts changed, or something that Backfold added.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from backfold.core.history import History
from backfold.core.messages import Call, Message, Opaque, Part, Result, Role, Text

Edits: TypeAlias = Mapping[int, str | None]
"""New text by part number; `None` drops the part. Media becomes text; a result loses its media."""


@dataclass(slots=True, eq=False)
class Row:
    message: Message
    """What the model will see."""
    index: int | None = None
    """Its position in history; `None` for what Backfold added."""
    reason: str = ""
    """Why it was added or changed, in a few words."""
    original: Message | None = None
    """The message as it was read, if this row changes it."""
    edits: Edits = field(default_factory=dict)
    """The changes, by part number in `original`."""
    new_ids: Mapping[int, str] = field(default_factory=dict)
    """Call ids that had to be replaced, likewise."""
    joined: bool = False
    """The wire format needs it in one item with the row before."""
    lowered: object = field(default=None, init=False, repr=False)
    """The wire format's memory of the item that it last made of this row."""

    @property
    def source(self) -> Message:
        return self.original or self.message

    @property
    def spliced(self) -> bool:
        """Whether it is a wire item that the model has seen and the caller has not."""
        return self.index is None and self.source.item is not None

    @property
    def stripped(self) -> bool:
        """Whether its reasoning was removed."""
        return bool(self.source.reasoning) and not self.message.reasoning

    def edited(self, edits: Edits, reason: str) -> "Row":
        """This row with parts changed, numbered as in `self.message`."""
        numbers = self._source_numbers()
        merged = {**self.edits, **{numbers[number]: text for number, text in edits.items()}}
        return replace(self, edits=merged, reason=reason)._rebuilt(self.stripped)

    def with_ids(self, ids: Mapping[int, str]) -> "Row":
        numbers = self._source_numbers()
        merged = {**self.new_ids, **{numbers[number]: new for number, new in ids.items()}}
        return replace(self, new_ids=merged)._rebuilt(self.stripped)

    def without_reasoning(self) -> "Row":
        return self._rebuilt(stripped=True) if self.message.reasoning else self

    def _source_numbers(self) -> list[int]:
        return [n for n in range(len(self.source.parts)) if self.edits.get(n, "") is not None]

    def _rebuilt(self, stripped: bool) -> "Row":
        source = self.source
        parts = tuple(
            _changed(source.parts[number], self.edits.get(number), self.new_ids.get(number))
            for number in self._source_numbers()
        )
        lost_results = source.role == "tool" and not any(isinstance(p, Result) for p in parts)
        role = "user" if lost_results else source.role
        message = Message(role, parts, () if stripped else source.reasoning, source.continues)
        return replace(self, message=message, original=source)


def _changed(part: Part, text: str | None, new_id: str | None) -> Part:
    if isinstance(part, Call):
        return Call(new_id or part.id, part.name, part.text if text is None else text)
    if isinstance(part, Result):
        part = replace(part, call_id=new_id or part.call_id)
        return part if text is None else replace(part, text=text, media=())
    return part if text is None else Text(text)


def note(text: str, reason: str, role: Role = "user") -> Row:
    """Text that Backfold adds: a fold, a summary, a notice."""
    return Row(Message(role, (Text(text),)), reason=reason)


def kept(history: History, start: int = 0, stop: int | None = None) -> list[Row]:
    """`history[start:stop]`, untouched."""
    return [Row(message, index) for index, message in enumerate(history[start:stop], start)]


def essentials_only(row: Row) -> Row:
    """The row with nothing left but the blocks that later turns rely on."""
    rest = {
        number: None
        for number, part in enumerate(row.message.parts)
        if not (isinstance(part, Opaque) and part.essential)
    }
    return row.edited(rest, "later turns rely on it").without_reasoning() if rest else row
