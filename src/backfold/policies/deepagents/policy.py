"""Summarise all but the newest tenth, and leave the address of what went."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from backfold.core.archive import address
from backfold.core.messages import step_start
from backfold.core.policy import Plan, Planning, Situation
from backfold.core.rows import Row, note
from backfold.policies import ported
from backfold.policies.deepagents import prompt, shortening
from backfold.policies.deepagents.sizes import Scales, Size

NEARLY_FULL = Size(fraction=0.85)
A_TENTH = Size(fraction=0.1)
INPUT_SHARE = 0.95
MANUAL_SHARE = 0.5
"""How much of a trigger must be reached before a manual compaction is worth its price."""


@dataclass(frozen=True, kw_only=True)
class DeepAgents:
    """The defaults are those of the agent factory, for a model whose window is known."""

    name: ClassVar[str] = "deepagents"
    needs_summarizer: ClassVar[bool] = True

    trigger: tuple[Size, ...] = (NEARLY_FULL,)
    """Summarise once any of these is reached."""
    keep: Size = A_TENTH
    truncate_trigger: Size | None = NEARLY_FULL
    """From here on, long arguments of old file writes are left out of each request."""
    truncate_keep: Size = A_TENTH
    trim_tokens: int | None = None
    """The most that the summariser is shown. The middleware's own constructor sets 4,000."""

    def __post_init__(self) -> None:
        ported.check_counts(self)

    @classmethod
    def without_profile(cls) -> "DeepAgents":
        """What the factory falls back on for a model whose window it does not know."""
        twenty = Size(messages=20)
        return cls(
            trigger=(Size(tokens=170_000),),
            keep=Size(messages=6),
            truncate_trigger=twenty,
            truncate_keep=twenty,
        )

    def plan(self, situation: Situation) -> Plan | Planning | None:
        scales = Scales(situation)
        rows = situation.rows if situation.cause == "manual" else self.truncated(situation, scales)
        reason = self.pressure(situation, rows, scales)
        if reason and not ported.just_cut(situation):
            return self._compact(situation, rows, scales, reason)
        return None if rows is situation.rows else Plan(once=rows, reason="old file arguments")

    def truncated(self, situation: Situation, scales: Scales) -> list[Row]:
        """The view's own list, unless there are arguments to truncate."""
        rows, window = situation.rows, situation.budgets.working_window
        count = scales.scaled(scales.view, scales.frame)
        if not self.truncate_trigger or not self.truncate_trigger.reached(window, count, len(rows)):
            return rows
        start = _suffix(scales.view, self.truncate_keep, window)
        short = ported.per_row(situation, "deepagents short", shortening.without_long_arguments)
        unchanged = start == len(rows) or short[:start] == rows[:start]
        return rows if unchanged else short[:start] + rows[start:]

    def pressure(self, situation: Situation, rows: list[Row], scales: Scales) -> str:
        """Why to summarise now; empty if there is no cause."""
        window = situation.budgets.working_window
        count = scales.scaled(scales.each(rows), scales.frame)
        if situation.cause == "manual":
            tokens, share = scales.latest_usage or count, MANUAL_SHARE
            due = any(size.reached(window, tokens, len(rows), share) for size in self.trigger)
            return ported.ASKED if due else ""
        tokens = max(count, scales.latest_usage)
        if situation.cause == "overflow":
            return ported.REFUSED
        if any(size.reached(window, tokens, len(rows)) for size in self.trigger):
            return f"{tokens:,} tokens in {len(rows):,} messages reached the trigger"
        if count > input_budget(situation):
            return f"{count:,} tokens are over the input budget of {input_budget(situation):,}"
        fits = situation.fits or ported.would_fit(situation, rows, situation.anchor)
        return "" if fits else ported.TOO_LARGE

    def cutoff(self, situation: Situation, rows: list[Row], scales: Scales) -> int:
        """How many rows to summarise. It never parts a result from its call."""
        sizes, window = scales.each(rows), situation.budgets.working_window
        if not self.keep.messages and scales.scaled(sizes, 0) <= self.keep.in_tokens(window):
            return 0
        start = end = min(_suffix(sizes, self.keep, window), len(rows) - 1)
        messages = [row.message for row in rows]
        while end < len(rows) and messages[end].role == "tool":
            end += 1
        reply = step_start(messages, start)
        called = {call.id for message in messages[reply:start] for call in message.calls}
        answered = {result.call_id for message in messages[start:end] for result in message.results}
        return end if answered and not called & answered else reply

    def _compact(
        self, situation: Situation, rows: list[Row], scales: Scales, reason: str
    ) -> Planning:
        cutoff = self.cutoff(situation, rows, scales)
        lead = []
        if cutoff:
            head = rows[:cutoff]
            if self.trim_tokens is not None:
                head = prompt.trimmed(head, self.trim_tokens, scales)
            summary = yield prompt.request(head, situation)
            lead = [_summary_row(summary.strip(), rows[cutoff:], situation)]
        stored, sent = lead + situation.rows[cutoff:], lead + rows[cutoff:]
        count = scales.frame + scales.messages([row.message for row in sent])
        fits = count <= input_budget(situation) and ported.would_fit(situation, sent)
        if situation.cause == "overflow" or (situation.cause == "auto" and not fits):
            stored = shortening.with_results_clipped(stored, situation.recall_tool)
            sent = shortening.with_results_clipped(sent, situation.recall_tool)
        if stored == situation.rows:
            return None if rows is situation.rows else Plan(once=rows, reason=reason)
        plan = ported.cut(situation, stored, reason)
        truncated = rows[cutoff:] != situation.rows[cutoff:]
        return replace(plan, once=ported.with_pins(situation, sent)) if truncated else plan


def input_budget(situation: Situation) -> int:
    """What the complete request may take."""
    budgets = situation.budgets
    output = min(situation.max_output or 0, budgets.reserve)
    return max(0, int(INPUT_SHARE * budgets.working_window) - output)


def _suffix(sizes: Sequence[int], keep: Size, window: int) -> int:
    """Where the longest suffix within `keep` starts."""
    if keep.messages:
        return max(0, len(sizes) - keep.messages)
    start, room = len(sizes), keep.in_tokens(window)
    while start and (room := room - sizes[start - 1]) >= 0:
        start -= 1
    return start


def _summary_row(summary: str, tail: Sequence[Row], situation: Situation) -> Row:
    """The address is safe to show: the engine stores history before it sends a cut."""
    history = situation.history
    first_kept = next((row.index for row in tail if row.index is not None), len(history))
    where = f"{address(history[max(0, first_kept - 1)])}.md"
    return note(
        "The conversation up to this point was summarised to make room. The whole of it is "
        f"{shortening.archived_as(where, situation.recall_tool)}.\n\n"
        + ported.tagged("summary", summary),
        ported.SUMMARY,
    )
