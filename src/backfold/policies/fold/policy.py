"""When to cut, and how the room is shared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from backfold.core.messages import step_start
from backfold.core.policy import Plan, Situation
from backfold.core.rows import note
from backfold.policies.fold import instructions, tail
from backfold.policies.fold.compose import compose
from backfold.policies.fold.knobs import K
from backfold.policies.fold.record import Record
from backfold.policies.fold.uses import Kind


@dataclass(frozen=True, kw_only=True)
class Fold:
    tools: Mapping[str, Kind] = field(default_factory=dict)

    name: ClassVar[str] = "fold"
    needs_summarizer: ClassVar[bool] = False

    def plan(self, situation: Situation) -> Plan | None:
        budgets, meter, history = situation.budgets, situation.meter, situation.history
        forced = situation.cause != "auto" or not situation.fits
        trigger = budgets.trigger * (K["trigger"] if situation.checkpoint else 1)
        if not forced and situation.tokens <= trigger:
            return None
        frame = situation.frame.weight * meter.scale
        hard = int(budgets.limit / (1 + meter.doubt) - frame)
        room = int(max(budgets.trigger - frame, budgets.trigger // 4))
        room = min(room, int(situation.view.load.weight * meter.scale * 1.1))
        after = int(min(K["most"] * room, K["depth"] * 60_000 * (room / 60_000) ** K["power"]))
        newest = sum(map(meter.message, history[step_start(history, len(history) - 1) :]))
        if not forced and situation.view.load.weight * meter.scale - newest < 1.2 * after:
            return None
        rows = tail.newest_steps(situation, int(after * K["tail"]))
        rows = tail.fitted(rows, hard if rows[0].index == 0 else hard - min(after // 2, hard // 4), meter)
        start = next((row.index for row in rows if row.index is not None), len(history))
        rows = tail.lightened(rows, budgets, meter)
        if start:
            record = history.chain.memo.get("fold")
            if record is None or record.length > len(history):
                record = history.chain.memo["fold"] = Record(self.tools)
            record.catch_up(history, len(history))
            taken = sum(meter.message(row.message) for row in rows)
            carried = instructions.system_rows(record, history, start, int(min(after, hard - taken) / 4 / meter.scale))
            taken += sum(meter.message(row.message) for row in carried)
            most = min(hard - taken, max(room * 3 // 4 - taken, after // 2))
            usual = min(most, max(after - taken, int(after * (1 - 2 * K["tail"]))))
            text = compose(situation, record, start, carried, int(usual / meter.scale), int(most / meter.scale), int((taken + frame) / meter.scale))
            rows = [note(text, "fold"), *carried, *rows]
        return Plan(rows=rows, reason="the request is too large")
