"""The policy itself: its settings, and how a cut shares out the room."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, get_args

from backfold.core.errors import SettingsError
from backfold.core.policy import Plan, Situation
from backfold.core.rows import Row, note
from backfold.policies.fold import economy, instructions, tail
from backfold.policies.fold.compose import Room, compose
from backfold.policies.fold.record import Record
from backfold.policies.fold.uses import Kind

BATCH_CHARS = 40_000
"""What one step reads ahead: a few milliseconds' work."""
PAST = "the request could take {:,} tokens, past the {} of {:,}"
REREADING = (
    ". The agent has read {count} unchanged file(s) three times or more, so the task may need a "
    "larger window or budget"
)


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
        pressure = economy.pressure(situation)
        if not (reason := self._reason(situation, pressure)):
            self._read_ahead(situation, pressure)
            return None
        sizes = _Sizes.of(situation)
        rows = self._tail(situation, sizes.soft)
        optional = situation.cause == "auto" and situation.fits
        if optional and sizes.now - _size(rows, situation) < sizes.soft / 3:
            return None  # It is the newest step that is large, and a cut would free little.
        for_fold = 0 if rows[0].index == 0 else min(sizes.soft // 3, sizes.hard // 4)
        rows = tail.fitted(rows, sizes.hard - for_fold, situation.meter)
        rows = tail.lightened(rows, situation.budgets, situation.meter)
        history = situation.history
        start = next((row.index for row in rows if row.index is not None), len(history))
        if not start:
            return Plan(rows=rows, reason=reason)
        with self._record(situation) as record:
            record.catch_up(history, len(history))
            spare = min(sizes.soft, sizes.hard - _size(rows, situation)) / situation.meter.scale
            rows = instructions.system_rows(record, history, start, int(spare / 5)) + rows
            text = compose(situation, record, start, rows, sizes.beside(rows, situation))
            if reread := sum(file.reread for file in record.files.recent):
                reason += REREADING.format(count=reread)
        return Plan(rows=[note(text, "fold"), *rows], reason=reason)

    def _reason(self, situation: Situation, pressure: float) -> str:
        """Why to cut now; empty if not."""
        budgets = situation.budgets
        if situation.cause == "manual":
            return "asked for"
        if situation.cause == "overflow":
            return "the provider refused the request as too large"
        if situation.tokens > budgets.limit:
            return PAST.format(situation.tokens, "limit", budgets.limit)
        if not situation.fits:
            return "the request passes the provider's limit on bytes or images"
        if situation.cause == "rescue":
            return "another plan was turned down"
        if pressure > 1 and situation.tokens > budgets.trigger:
            return PAST.format(situation.tokens, "budget", budgets.trigger)
        if pressure > 1 and self.early_cuts:
            return f"sending {situation.tokens:,} tokens again at each step costs more than a cut"
        return ""

    def _read_ahead(self, situation: Situation, pressure: float) -> None:
        """Spread the reading that a cut needs over a few of the steps before it."""
        chain = situation.history.chain
        known: Record | None = chain.memo.get("record")
        backlog = chain.chars - (known.bulk if known else 0)
        if pressure > 0.5 and backlog > (BATCH_CHARS // 4 if pressure > 0.85 else BATCH_CHARS):
            with self._record(situation) as record:
                record.read_ahead(situation.history, BATCH_CHARS)

    def _tail(self, situation: Situation, soft: int) -> list[Row]:
        usual = economy.usual_tail(situation) if self.tail is None else self.tail
        tokens = min(usual, soft // (5 if self.tail is None else 2))
        if situation.narrative:  # Reach back to where it ends, so that it covers all that is cut.
            since = situation.history[situation.narrative.length :]
            untold = sum(map(situation.meter.message, since))
            tokens = max(tokens, untold) if untold <= economy.longest_tail(situation) else tokens
        return tail.newest_steps(situation, tokens)

    @contextmanager
    def _record(self, situation: Situation) -> Iterator[Record]:
        history = situation.history
        record: Record = history.chain.memo.setdefault("record", Record(self.tools))
        with record.lock:
            yield record if record.leads_to(history) else Record(self.tools)


class _Sizes(NamedTuple):
    """Of the messages alone, in the model's tokens."""

    now: int
    soft: int
    """What a cut shares out. One that is made early starts from less."""
    hard: int
    """The most that is sure to fit."""

    @classmethod
    def of(cls, situation: Situation) -> "_Sizes":
        meter, budgets, room = situation.meter, situation.budgets, economy.room(situation)
        now = int(situation.view.load.weight * meter.scale)
        full = situation.cause == "auto" and situation.tokens > budgets.trigger
        hard = budgets.limit / (1 + meter.doubt) - situation.frame.weight * meter.scale
        return cls(now, room if full else min(room, now), int(hard))

    def beside(self, rows: list[Row], situation: Situation) -> Room:
        """The room for a fold in front of `rows`. A cut must leave enough free to be worth it."""
        taken, scale = _size(rows, situation), situation.meter.scale
        most = min(self.hard - taken, max(self.soft * 0.8 - taken, self.soft * 0.25))
        usual = min(most, max(self.soft * economy.FULLEST - taken, self.soft * 0.36))
        return Room(
            usual=int(usual / scale),
            most=int(most / scale),
            cycle=int(economy.room(situation) / scale),
            beside=int(taken / scale) + situation.frame.weight,
        )


def _size(rows: list[Row], situation: Situation) -> int:
    return sum(situation.meter.message(row.message) for row in rows)
