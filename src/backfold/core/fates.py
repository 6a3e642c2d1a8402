"""What became of each history message, for people and tools that ask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from backfold.core.archive import address
from backfold.core.history import History
from backfold.core.messages import Role
from backfold.core.rows import Row

Outcome: TypeAlias = Literal["kept", "shortened", "archived"]


@dataclass(frozen=True, slots=True)
class Fate:
    address: str
    role: Role
    outcome: Outcome
    reason: str = ""


def fates(history: History, rows: Sequence[Row]) -> list[Fate]:
    shown = {row.index: row for row in rows}
    found = []
    for index, message in enumerate(history):
        row = shown.get(index)
        outcome: Outcome = "archived" if row is None else "shortened" if row.edits else "kept"
        reason = "" if row is None else row.reason or ("reasoning removed" if row.stripped else "")
        found.append(Fate(address(message), message.role, outcome, reason))
    return found
