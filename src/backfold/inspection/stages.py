"""Stages: the stretches of a session in which each request only extends the one before."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from backfold.core.checkpoint import Checkpoint
from backfold.core.rows import Row
from backfold.inspection.sizes import kind_of

Outcome: TypeAlias = Literal["kept", "shortened", "cleared", "summarised", "archived", "unsent"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
TRACE_CHARS = 20


@dataclass(frozen=True, slots=True)
class Fate:
    outcome: Outcome = "kept"
    reason: str = ""


KEPT = Fate()
UNSENT = Fate("unsent", "by the agent")


@dataclass(frozen=True, slots=True, kw_only=True)
class Stage:
    """What stands for the first `length` history messages. Later ones follow it untouched."""

    length: int = 0
    view: list[Row] = field(default_factory=list)
    sent: list[Row] = field(default_factory=list)
    """The view as the model gets it: mended, and with any edits for this request only."""
    checkpoint: Checkpoint | None = None
    is_cut: bool = False
    cuts: int = 0
    """How many cuts there have been, this one included."""
    changes: Mapping[int, Fate] = field(default_factory=dict)
    """The fates that differ from those in the stage before, by position in history."""


def following(
    before: Stage, length: int, view: list[Row], sent: list[Row], checkpoint: Checkpoint | None
) -> Stage:
    was = {row.index: row for row in before.sent if row.index is not None}
    now = {row.index: row for row in sent if row.index is not None}
    left = (was.keys() | range(before.length, length)) - now.keys()
    lasting = {row.index: row.edits for row in view}
    changes = {
        index: _fate(row, once=lasting.get(index) != row.edits)
        for index, row in now.items()
        if _look(row) != (_look(was[index]) if index in was else None)
        and (index < before.length or row.original is not None)
    }
    new_notes = _notes(view) - _notes(before.view)
    is_cut = checkpoint is not before.checkpoint and bool(left or changes or new_notes)
    cuts = before.cuts + is_cut
    # A fold retells nothing: what leaves is stored, and the fold holds its address.
    retold = new_notes and checkpoint is not None and checkpoint.policy != "fold"
    when = f"at cut {cuts}" if is_cut else "for this request only"
    changes |= dict.fromkeys(left, Fate("summarised" if retold else "archived", when))
    return Stage(
        length=length,
        view=view,
        sent=sent,
        checkpoint=checkpoint,
        is_cut=is_cut,
        cuts=cuts,
        changes=changes,
    )


def _notes(rows: list[Row]) -> set[str]:
    return {row.message.text for row in rows if kind_of(row) == "summary"}


def _look(row: Row) -> object:
    return row.edits, row.stripped


def _fate(row: Row, once: bool) -> Fate:
    if not row.edits:
        return Fate("kept", "without its reasoning") if row.stripped else KEPT
    traces = (
        part.text[:TRACE_CHARS] in text or part.text[-TRACE_CHARS:] in text
        for number, part in enumerate(row.source.parts)
        if (text := row.edits.get(number, part.text))
    )
    reason = f"{row.reason}, for this request only" if once else row.reason
    return Fate("shortened" if row.message.role != "tool" or any(traces) else "cleared", reason)
