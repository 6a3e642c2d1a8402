"""The view as Cline's messages, each measured by the length of its whole JSON."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import Literal, TypeAlias

from backfold.core.messages import Call, Json, Media, Opaque, Part, Result, Text
from backfold.core.rows import Row
from backfold.policies import javascript, ported

NOTICE = "dropped-work notice"
CHARS_PER_TOKEN = 3

Kind: TypeAlias = Literal["prompt", "reply", "results", "summary"]


@dataclass(frozen=True, eq=False)
class Entry:
    """A typed prompt with any notices, a reply, all the results of one reply, or a summary."""

    kind: Kind
    rows: list[Row]
    position: int
    """Among the entries that a compaction started from."""
    step: int = 0
    """A reply and its results share this, and stay or go together."""
    frozen: bool = False
    """It outlived an earlier basic compaction, so the next one keeps it."""
    calls: Mapping[str, Call] = field(default_factory=dict)
    """Those of its step, by id."""

    @property
    def parts(self) -> list[Part]:
        return [part for row in self.rows for part in row.message.parts]

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))

    @cached_property
    def chars(self) -> int:
        item = self.rows[0].source.item or {}
        thinking = (block for row in self.rows for block in row.message.reasoning)
        blocks: list[Json] = [{"type": "thinking", "thinking": block.text} for block in thinking]
        parts = self.parts
        blocks += (self._block(part) for part in parts if not isinstance(part, Opaque))
        blocks += map(_media, (media for p in parts if isinstance(p, Result) for media in p.media))
        role = "assistant" if self.kind == "reply" else "user"
        stored: Json = {key: item[key] for key in ("id", "metadata") if key in item}
        unknown = sum(javascript.length(p.text) + 1 for p in parts if isinstance(p, Opaque))
        return javascript.json_length({**stored, "role": role, "content": blocks}) + unknown

    @property
    def tokens(self) -> int:
        return estimate(self.chars)

    def _block(self, part: Text | Media | Call | Result) -> Json:
        if isinstance(part, Call):
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        if isinstance(part, Result):
            name = call.name if (call := self.calls.get(part.call_id)) else part.name
            answer = {"tool_use_id": part.call_id, "name": name, "content": part.text}
            return {"type": "tool_result", **answer}
        return _media(part) if isinstance(part, Media) else {"type": "text", "text": part.text}

    def rewritten(self, rewrite: Callable[[Part], str | None], reason: str) -> "Entry":
        """With each part's text as `rewrite` gives it, in order; `None` drops the part."""
        rows = []
        for row in self.rows:
            texts = ((n, part, rewrite(part)) for n, part in enumerate(row.message.parts))
            edits = {number: text for number, part, text in texts if text != part.text}
            rows.append(row.edited(edits, row.reason or reason) if edits else row)
        return self._with(rows)

    def without_thinking(self) -> "Entry":
        return self._with([row.without_reasoning() for row in self.rows])

    def _with(self, rows: list[Row]) -> "Entry":
        return self if rows == self.rows else replace(self, rows=rows)


def estimate(chars: int) -> int:
    return max(1, ceil(chars / CHARS_PER_TOKEN))


def total(entries: Iterable[Entry]) -> int:
    return sum(entry.tokens for entry in entries)


def entries_of(rows: Sequence[Row], frozen_before: int) -> list[Entry]:
    """`frozen_before`: how long the history was at the last basic compaction."""
    entries: list[Entry] = []
    for number, step in enumerate(ported.grouped(rows, joiner(frozen_before))):
        calls = {call.id: call for row in step for call in row.message.calls}
        for run in ported.grouped(step, lambda before, row: _kind(before) == _kind(row)):
            frozen = _is_old(run[0], frozen_before)
            entries.append(Entry(_kind(run[0]), run, len(entries), number, frozen, calls))
    return entries


def joiner(frozen_before: int) -> ported.Joins:
    """Besides steps: the prompts and notices that a basic compaction left side by side."""

    def joins(before: Row, row: Row) -> bool:
        merged = _kind(before) == _kind(row) == "prompt" and _is_old(row, frozen_before)
        return (merged and before.reason != ported.PINNED) or ported.same_step(before, row)

    return joins


def rows_of(entries: Iterable[Entry]) -> list[Row]:
    """A note that truncation emptied is left out."""
    rows = (row for entry in entries for row in entry.rows)
    return [row for row in rows if row.index is not None or row.message.parts]


def _is_old(row: Row, frozen_before: int) -> bool:
    return row.reason == NOTICE if row.index is None else row.index < frozen_before


def _kind(row: Row) -> Kind:
    if ported.is_summary(row):
        return "summary"
    role = row.message.role
    return "reply" if role == "assistant" else "results" if role == "tool" else "prompt"


def _media(media: Media) -> Json:
    return {"type": "image", "data": media.text, "mediaType": media.kind}
