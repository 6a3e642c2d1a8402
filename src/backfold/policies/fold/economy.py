"""When a cut pays and how much to keep, at the prices of a prompt cache.

Every token that stays is read again at each step, and every token of a new fold is written to
the cache once. The room that the user allows says how much they will pay for what is kept.
"""

from dataclasses import dataclass
from math import cbrt, sqrt

from backfold.core.checkpoint import UNDONE, Checkpoint
from backfold.core.policy import Situation

CACHED, FRESH = 0.1, 1.25
"""Prices of a token, against that of an uncached one."""
USUAL_ROOM = 60_000
"""The next two figures hold at this size, and grow slowly with the room."""
TOKENS_PER_USE = 2_850
"""The most tokens worth keeping for one expected use."""
TAIL_TOKENS = 2_100
FULLEST = 0.6
"""The share of the room that a cut leaves in use, at most, unless the user's words need more."""
EARLIEST = 0.5
"""No cut is made while less than this share of the room is used: it would save too little."""
THRIFT = 0.25
"""What these allowances are multiplied by when the user has set a budget, to save money."""


@dataclass(frozen=True, slots=True)
class Cycle:
    """The steps since the last cut."""

    checkpoint: Checkpoint
    length: int
    steps: int = 0
    weight: int = 0


def room(situation: Situation) -> int:
    """The tokens that messages may take before a cut. System text cannot use up a whole budget."""
    budgets, frame = situation.budgets, _frame(situation)
    wanted = max(budgets.trigger - frame, budgets.trigger / 4)
    return max(1, int(min(budgets.limit - frame, wanted)))


def pressure(situation: Situation) -> float:
    """From 1 up, a cut is due. Before the first one, and after an undo, only size counts."""
    checkpoint, frame = situation.checkpoint, _frame(situation)
    full = (situation.tokens - frame) / room(situation)
    if checkpoint is None or checkpoint.reason == UNDONE:
        return full
    # A cycle is cheapest if it ends once its new steps have cost as much in rereading as its
    # fold cost in writing.
    since = _cycle(situation, checkpoint)
    rent = CACHED * since.steps * since.weight / 2
    rewrite = (FRESH - CACHED) * max(1_000, checkpoint.tokens_after - frame)
    return max(full, min(rent / rewrite, full / (EARLIEST * thrift(situation))))


def least_rate(situation: Situation) -> float:
    """The expected uses for each token at which an excerpt is worth what it costs to keep."""
    generosity = cbrt(max(1, situation.budgets.trigger / USUAL_ROOM)) * thrift(situation)
    return 1 / (TOKENS_PER_USE * generosity)


def thrift(situation: Situation) -> float:
    return THRIFT if situation.budgets.trigger < situation.budgets.limit else 1


def usual_tail(situation: Situation) -> int:
    return int(TAIL_TOKENS * sqrt(room(situation) / USUAL_ROOM))


def longest_tail(situation: Situation) -> int:
    return room(situation) // 4


def _frame(situation: Situation) -> float:
    return situation.frame.weight * situation.meter.scale


def _cycle(situation: Situation, checkpoint: Checkpoint) -> Cycle:
    history = situation.history
    known: Cycle | None = history.chain.memo.get("cycle")
    if known is None or known.checkpoint is not checkpoint or known.length > len(history):
        known = Cycle(checkpoint, checkpoint.length)
    steps, weight, role = known.steps, known.weight, history[known.length - 1].role
    for message in history[known.length :]:
        steps += message.role == "assistant" != role
        role = message.role
        weight += message.tokens
    known = history.chain.memo["cycle"] = Cycle(checkpoint, len(history), steps, weight)
    return known
