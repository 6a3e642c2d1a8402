"""When to cut, and how the room is shared."""

from dataclasses import dataclass
from typing import ClassVar

from backfold.core.archive import address
from backfold.core.policy import Plan, Situation
from backfold.core.rows import note
from backfold.policies.fold import tail


@dataclass(frozen=True, kw_only=True)
class Fold:
    name: ClassVar[str] = "fold"
    needs_summarizer: ClassVar[bool] = False

    def plan(self, situation: Situation) -> Plan | None:
        budgets, meter, history = situation.budgets, situation.meter, situation.history
        if situation.cause == "auto" and situation.fits and situation.tokens <= budgets.trigger:
            return None
        room = int(budgets.limit / (1 + meter.doubt) - situation.frame.weight * meter.scale)
        start = tail.newest_steps(history, room // 5, meter)
        rows = tail.fitted(history, start, room * 2 // 3, meter)
        if rows is None:
            start, rows = len(history), []
        prompts = [f"{address(m)}\n{m.text}" for m in history[:start] if m.role == "user"]
        text = tail.shortened("\n".join(prompts), address(history[0]), room // 5, meter)
        lead = [note(f"Earlier messages were archived. The user wrote:\n{text}", "fold")]
        rows = tail.lightened(rows, budgets, meter)
        return Plan(rows=lead + rows if start else rows, reason="the request is too large")
