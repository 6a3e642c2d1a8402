"""The policy itself: its settings, and how a cut shares out the room."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar, get_args

from backfold.core.errors import SettingsError
from backfold.core.policy import Plan, Situation
from backfold.core.rows import Row, note
from backfold.policies.fold import economy, instructions, tail
from backfold.policies.fold.compose import Room, compose
from backfold.policies.fold.knobs import K
from backfold.policies.fold.record import Record
from backfold.policies.fold.uses import Kind


@dataclass(frozen=True, kw_only=True)
class Fold:
    """System text, one fold message rebuilt from the originals, and the newest steps."""

    tools: Mapping[str, Kind] = field(default_factory=dict)
    """What your own tools do, by name, where their names and arguments do not show it."""
    tail: int | None = None
    """Tokens of the newest steps to keep as they are. The very newest is always kept."""
    early_cuts: bool = True
    """After the first cut, also cut a request that still fits, once that is cheaper."""

    name: ClassVar[str] = "fold"
    needs_summarizer: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if wrong := [kind for kind in self.tools.values() if kind not in get_args(Kind)]:
            kinds = ", ".join(get_args(Kind))
            raise SettingsError(f"{wrong[0]!r} is no kind of tool. Choose from {kinds}.")
        if self.tail is not None and (type(self.tail) is not int or self.tail < 0):
            raise SettingsError(f"`tail` is {self.tail!r}. Give a number of tokens, 0 or more.")

    def plan(self, situation: Situation) -> Plan | None:
        if not (reason := self._reason(situation)):
            return None
        meter, history = situation.meter, situation.history
        frame = situation.frame.weight * meter.scale
        hard = int(situation.budgets.limit / (1 + meter.doubt) - frame)
        size = int(situation.view.load.weight * meter.scale)
        soft = economy.room(situation)
        if situation.cause != "auto" or situation.tokens <= situation.budgets.trigger:
            soft = min(soft, size)
        rows = self._tail(situation, soft)
        if (
            situation.cause == "auto"
            and situation.fits
            and size - _size(rows, situation) < soft / 3
        ):
            return None  # It is the newest step that is large, and a cut would free little.
        whole = rows[0].index == 0
        rows = tail.fitted(rows, hard if whole else hard - min(soft // 3, hard // 4), meter)
        rows = tail.lightened(rows, situation.budgets, meter)
        start = next((row.index for row in rows if row.index is not None), len(history))
        if not start:
            return Plan(rows=rows, reason=reason)
        with self._record(situation) as record:
            record.catch_up(history, len(history))
            spare = int(min(soft, hard - _size(rows, situation)) / 5 / meter.scale)
            rows = instructions.system_rows(record, history, start, spare) + rows
            taken = _size(rows, situation)
            deepest = int(min(0.6 * soft, K["most"] * 60_000 * (economy.room(situation) / 60_000) ** K["mg"]))
            most = min(hard - taken, max(soft * 3 // 4 - taken, soft // 4))
            usual = min(most, max(deepest - taken, deepest * 3 // 5))
            room = Room(
                *(
                    int(tokens / meter.scale)
                    for tokens in (usual, most, economy.room(situation), taken + frame)
                )
            )
            text = compose(situation, record, start, rows, room)
        return Plan(rows=[note(text, "fold"), *rows], reason=reason)

    def _reason(self, situation: Situation) -> str:
        tokens, budgets = situation.tokens, situation.budgets
        if situation.cause == "manual":
            return "asked for"
        if situation.cause == "overflow":
            return "the provider refused the request as too large"
        if tokens > budgets.limit:
            return f"the request could take {tokens:,} tokens, past the limit of {budgets.limit:,}"
        if not situation.fits:
            return "the request passes the provider's limit on bytes or images"
        if situation.cause == "rescue":
            return "another plan was turned down"
        if economy.pressure(situation) <= 1:
            return ""
        if tokens > budgets.trigger:
            return (
                f"the request could take {tokens:,} tokens, past the budget of {budgets.trigger:,}"
            )
        return (
            f"sending {tokens:,} tokens again at each step costs more than a cut" * self.early_cuts
        )

    def _tail(self, situation: Situation, soft: int) -> list[Row]:
        usual = economy.usual_tail(situation) if self.tail is None else self.tail
        tokens = min(usual, soft // (5 if self.tail is None else 2))
        if situation.narrative:  # Reach back to where it ends, so that it covers all that is cut.
            untold = sum(
                map(situation.meter.message, situation.history[situation.narrative.length :])
            )
            tokens = max(tokens, untold) if untold <= economy.longest_tail(situation) else tokens
        return tail.newest_steps(situation, tokens)

    @contextmanager
    def _record(self, situation: Situation) -> Iterator[Record]:
        history = situation.history
        record: Record = history.chain.memo.setdefault("record", Record(self.tools))
        with record.lock:
            yield record if record.leads_to(history) else Record(self.tools)


def _size(rows: list[Row], situation: Situation) -> int:
    return sum(situation.meter.message(row.message) for row in rows)
