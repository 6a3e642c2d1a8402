"""At nine tenths of the limit, fold towards a target: by a summary, or by rule."""

from dataclasses import dataclass
from itertools import pairwise
from math import floor
from typing import ClassVar

from backfold.core.errors import SettingsError, SummaryError
from backfold.core.policy import Plan, Planning, Situation, SummaryRequest
from backfold.core.rows import Row, kept, note
from backfold.policies import javascript, ported
from backfold.policies.cline import agentic, basic
from backfold.policies.cline.entries import Entry, entries_of, estimate, joiner, rows_of, total
from backfold.policies.cline.projection import project

INPUT_SHARE = TRIGGER_SHARE = 0.9
TARGET_OF_TRIGGER, LONG_TARGET_OF_LIMIT = 0.7, 0.5
LONG_EXCHANGES = 5
MAX_USAGE_SCALE = 4
MIN_SUMMARIZER_LIMIT = 1_024


@dataclass(frozen=True, slots=True)
class Gauge:
    request: int
    """The size of the whole request."""
    limit: float

    @property
    def trigger(self) -> float:
        return TRIGGER_SHARE * self.limit


@dataclass(frozen=True, kw_only=True)
class ClineBasic:
    name: ClassVar[str] = "cline-basic"
    needs_summarizer: ClassVar[bool] = False

    max_input_tokens: int | None = None
    """For a model whose input has a limit of its own. By default, 90% of the window."""
    manual_ratio: float = 0.5
    """What a manual compaction, or one after an overflow, leaves of the messages."""

    def __post_init__(self) -> None:
        ported.check_counts(self)
        if not 0.05 <= self.manual_ratio <= 0.95:
            raise SettingsError(f"`manual_ratio` is {self.manual_ratio}. Give 0.05 to 0.95.")

    def plan(self, situation: Situation) -> Plan | Planning | None:
        gauge = self.gauge(situation)
        if situation.cause != "auto":
            reason = ported.ASKED if situation.cause == "manual" else ported.REFUSED
        elif gauge.request >= gauge.trigger:
            reason = f"{gauge.request:,} tokens reached the trigger of {gauge.trigger:,.0f}"
        else:
            reason = "" if situation.fits else ported.TOO_LARGE
        if not reason or ported.just_cut(situation):
            return None
        return self._compact(situation, gauge, view_entries(situation), reason)

    def gauge(self, situation: Situation) -> Gauge:
        """Reported usage above the estimate lowers the limit."""
        frozen = _frozen_before(situation)

        def step_chars(step: list[Row]) -> int:
            return sum(entry.chars + 1 for entry in entries_of(step, frozen))

        chars = sum(ported.per_group(situation, "cline chars", step_chars, joiner(frozen)))
        request = estimate(_frame_chars(situation) + chars - 1)
        window = situation.budgets.working_window
        limit = (
            min(self.max_input_tokens, window) if self.max_input_tokens else INPUT_SHARE * window
        )
        reported = situation.anchor.usage.input if situation.anchor else 0
        return Gauge(request, limit / min(MAX_USAGE_SCALE, max(1, reported / request)))

    def targets(self, situation: Situation, gauge: Gauge, entries: list[Entry]) -> tuple[int, int]:
        """What the messages should come down to, and the size at which they trigger again."""
        overhead = max(0, gauge.request - total(entries))
        trigger = max(1, floor(gauge.trigger - overhead))
        if situation.cause != "auto":
            return max(1, floor(min(trigger, total(entries) * self.manual_ratio))), trigger
        exchanges = sum(a.kind != "reply" and b.kind == "reply" for a, b in pairwise(entries))
        long = exchanges >= LONG_EXCHANGES and 0 < (situation.max_output or 0) < gauge.limit
        target = LONG_TARGET_OF_LIMIT * gauge.limit if long else TARGET_OF_TRIGGER * gauge.trigger
        return max(1, floor(target) - overhead), trigger

    def _compact(
        self, situation: Situation, gauge: Gauge, entries: list[Entry], reason: str
    ) -> Plan | Planning | None:
        return self._basic(situation, gauge, entries, reason)

    def _basic(
        self, situation: Situation, gauge: Gauge, entries: list[Entry], reason: str
    ) -> Plan | None:
        target, trigger = self.targets(situation, gauge, entries)
        summaries = [entry for entry in entries if entry.kind == "summary"]
        if ported.is_folded(situation):
            # Basic builds on the prompts that a fold took in, so it goes back to the originals.
            summaries, entries = [], entries_of(kept(situation.history), 0)
        if (folded := basic.fold(entries, min(target, trigger), trigger)) is None:
            return None
        rows = rows_of(summaries) + folded[0]  # Cline itself would lose the summary here.
        if rows == situation.rows:
            return None
        reason += "" if folded[1] else f"; what is protected is over the budget of {target:,}"
        state = ported.state_of(situation) | {"frozen_before": len(situation.history)}
        return ported.cut(situation, rows, f"basic, as {reason}", **state)


@dataclass(frozen=True, kw_only=True)
class Cline(ClineBasic):
    """Basic takes over after an overflow, when there may be no room for a summary's request."""

    name: ClassVar[str] = "cline"
    needs_summarizer: ClassVar[bool] = True

    preserve_recent_tokens: int = 20_000
    summary_tokens: int = 8_192

    def _compact(
        self, situation: Situation, gauge: Gauge, entries: list[Entry], reason: str
    ) -> Planning:
        if situation.cause != "overflow":
            try:
                return (yield from self._agentic(situation, gauge, entries, reason))
            except SummaryError as error:
                reason += f" and the summary failed: {error}"
        return self._basic(situation, gauge, entries, reason)

    def _agentic(
        self, situation: Situation, gauge: Gauge, entries: list[Entry], reason: str
    ) -> Planning:
        target = self.targets(situation, gauge, entries)[0]
        cut = agentic.cut_index(entries, min(self.preserve_recent_tokens, target))
        head = [entry for entry in entries[:cut] if entry.kind != "summary"]
        if not head and (situation.fits or not ported.is_folded(situation)):
            return None
        previous = ported.previous_summary(situation)
        cap = min(self.summary_tokens, situation.max_output or self.summary_tokens)
        overhead = prompt_tokens(agentic.request(head, previous, cap, situation))
        projection = project(head, floor(max(gauge.limit, MIN_SUMMARIZER_LIMIT)) - overhead)
        if not projection.achieved:
            return None
        reply = yield agentic.request(projection.entries, previous, cap, situation)
        summary = agentic.with_files(reply.strip(), projection.entries)
        tail = rows_of(entry for entry in entries[cut:] if entry.kind != "summary")
        rows = [note(f"Context summary:\n\n{summary}", ported.SUMMARY), *tail]
        state = ported.state_of(situation) | {"summary": summary}
        return ported.cut(situation, rows, reason, **state)


def view_entries(situation: Situation) -> list[Entry]:
    return entries_of(situation.rows, _frozen_before(situation))


def prompt_tokens(request: SummaryRequest) -> int:
    """All of a summary's request but the conversation."""
    return estimate(javascript.length(request.system + request.before))


def _frozen_before(situation: Situation) -> int:
    return int(ported.state_of(situation).get("frozen_before", 0))


def _frame_chars(situation: Situation) -> int:
    def measure() -> int:
        system = "\n".join(message.text for message in situation.frame.system)
        return javascript.json_length(
            {"systemPrompt": system, "messages": [], "tools": situation.frame.tools}
        )

    return ported.per_frame(situation, "cline frame", measure)
