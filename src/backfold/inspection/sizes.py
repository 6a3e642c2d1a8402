"""Where a request's tokens go."""

from collections import Counter
from collections.abc import Iterable
from math import ceil
from typing import TypeAlias

from backfold.core.messages import Message
from backfold.core.rows import Row
from backfold.core.tokens import MESSAGE_FRAME, Meter

Sizes: TypeAlias = Counter[str]

KINDS = ("unrecorded", "system", "tools", "summary", "user", "replies", "reasoning", "results")
"""`unrecorded` is what the provider counted beyond our estimate of what the file holds."""
_BY_ROLE = {"system": "system", "user": "user", "assistant": "replies", "tool": "results"}


def kind_of(row: Row) -> str:
    is_note = row.index is None and not row.spliced and row.message.role in ("user", "assistant")
    return "summary" if is_note else _BY_ROLE[row.message.role]


def sizes(rows: Iterable[Row], meter: Meter) -> Sizes:
    total: Sizes = Counter()
    for row in rows:
        thought = 0
        if reasoning := row.message.reasoning:
            thought = meter.message(Message("assistant", (), reasoning))
            thought -= ceil(meter.scale * MESSAGE_FRAME)
            total["reasoning"] += thought
        total[kind_of(row)] += meter.message(row.message) - thought
    return total
