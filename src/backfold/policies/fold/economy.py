"""When a cut pays and how much to keep, at the prices of a prompt cache.

Every token that stays is read again at each step, and every token of a new fold is written to
the cache once. The room that the user allows says how much they will pay for what is kept.
"""

from dataclasses import dataclass

from backfold.core.checkpoint import UNDONE, Checkpoint
from backfold.core.policy import Situation
from backfold.policies.fold.knobs import K

CACHED, FRESH = 0.1, 1.25
"""Prices of a token, against that of an uncached one."""
USUAL_ROOM = 60_000
HORIZON = 25_000
"""How many tokens of further work the fitted rates look ahead."""


@dataclass(frozen=True, slots=True)
class Cycle:
    """The steps since the last cut."""

    checkpoint: Checkpoint | None
    length: int
    steps: int = 0
    weight: int = 0
    moment: int = 0
    """Each token, times the steps before it came."""

    @property
    def pace(self) -> float:
        """Tokens a step. A few steps say little, so they count beside a typical one."""
        return (self.weight + 2_000) / (self.steps + 2)


def room(situation: Situation) -> int:
    """The tokens that messages may take before a cut. System text cannot use up a whole budget."""
    budgets, frame = situation.budgets, situation.frame.weight * situation.meter.scale
    wanted = max(budgets.trigger - frame, budgets.trigger / 4)
    return max(1, int(min(budgets.limit - frame, wanted)))


def pressure(situation: Situation) -> float:
    """From 1 up, a cut is due. Before the first one, and after an undo, only size counts."""
    frame = situation.frame.weight * situation.meter.scale
    full = (situation.tokens - frame) / room(situation)
    if situation.checkpoint is None or situation.checkpoint.reason == UNDONE:
        return full
    # A cycle is cheapest when it ends as a step starts to cost more than the average so far.
    rewrite = (FRESH - CACHED) * max(1_000, situation.checkpoint.tokens_after - frame)
    since = cycle(situation)
    rent = CACHED * since.moment * situation.meter.scale
    if K["approx"]:
        rent = CACHED * since.steps * since.weight / 2
    return max(full, rent / (K["rent"] * _generosity(situation) ** K["rg"] * rewrite))


def least_rate(situation: Situation) -> float:
    """The expected uses for each token at which an excerpt is worth what it costs to keep."""
    price = K["c"] + CACHED * HORIZON / cycle(situation).pace
    return price / (K["V"] * _generosity(situation) ** K["g"])


def usual_tail(situation: Situation) -> int:
    return int(K["tail"] * USUAL_ROOM * (room(situation) / USUAL_ROOM) ** 0.5)


def longest_tail(situation: Situation) -> int:
    return room(situation) // 4


def cycle(situation: Situation) -> Cycle:
    history, checkpoint = situation.history, situation.checkpoint
    known: Cycle | None = history.chain.memo.get("cycle")
    if known is None or known.checkpoint is not checkpoint or known.length > len(history):
        known = Cycle(checkpoint, checkpoint.length if checkpoint else 0)
    steps, weight, moment = known.steps, known.weight, known.moment
    role = history[known.length - 1].role if known.length else ""
    for message in history[known.length :]:
        steps += message.role == "assistant" != role
        role = message.role
        weight += message.tokens
        moment += message.tokens * steps
    known = history.chain.memo["cycle"] = Cycle(checkpoint, len(history), steps, weight, moment)
    return known


def _generosity(situation: Situation) -> float:
    return situation.budgets.trigger / USUAL_ROOM
