"""Keep the newest 20,000 tokens, and summarise the rest into the summary so far."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from typing import ClassVar

from backfold.core.errors import SettingsError
from backfold.core.messages import Call, Media, starts_step
from backfold.core.policy import Plan, Planning, Situation
from backfold.core.rows import Row, note
from backfold.policies import javascript, ported
from backfold.policies.pi import prompts

SNAPSHOT = "system snapshot"
MEDIA_CHARS = 4_800
HISTORY_SHARE, PREFIX_SHARE = 0.8, 0.5
"""Of `reserve_tokens`: the most that each summary may take."""


@dataclass(frozen=True, slots=True)
class Split:
    history: list[Row]
    turn_prefix: list[Row]
    """The start of a turn that is too long to keep whole."""
    kept: list[Row]


@dataclass(frozen=True, kw_only=True)
class Pi:
    name: ClassVar[str] = "pi"
    needs_summarizer: ClassVar[bool] = True

    enabled: bool = True
    """Whether it compacts without being asked."""
    reserve_tokens: int = 16_384
    keep_recent_tokens: int = 20_000
    model_overrides: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """Either of the two amounts, by the request's exact `model`."""
    transform: Callable[[list[Row]], list[Row]] | None = field(default=None, compare=False)
    """Changes the rows of each request, after any cut. What it returns is never stored."""

    def __post_init__(self) -> None:
        ported.check_counts(self)

    def for_model(self, model: str) -> "Pi":
        override = self.model_overrides.get(model, {})
        if not override.keys() <= {"reserve_tokens", "keep_recent_tokens"}:
            raise SettingsError(
                f"The override for {model!r} sets {', '.join(override)}. "
                "Give only `reserve_tokens` and `keep_recent_tokens`."
            )
        return replace(self, **override) if override else self  # type: ignore[arg-type]

    def plan(self, situation: Situation) -> Planning:
        plan, settings = None, self.for_model(situation.model)
        if (reason := settings.trigger(situation)) and (split := settings.split(situation)):
            plan = yield from settings._compact(situation, split, reason)
        if self.transform is None:
            return plan
        rows = plan.rows if plan and plan.rows else situation.rows
        if (sent := self.transform(list(rows))) == rows:
            return plan
        return replace(plan or Plan(reason="the caller's transform"), once=sent)

    def trigger(self, situation: Situation) -> str:
        """Why to compact now; empty if there is no cause."""
        if situation.cause == "manual" or not self.enabled:
            return ported.ASKED if situation.cause == "manual" else ""
        if situation.cause == "overflow":
            return ported.REFUSED
        tokens = context_tokens(situation)
        if tokens > (most := situation.budgets.working_window - self.reserve_tokens):
            return f"{tokens:,} tokens are over the window less its reserve, {most:,}"
        return "" if situation.fits else ported.TOO_LARGE

    def split(self, situation: Situation) -> Split | None:
        """The old tail is divided afresh, so what leaves it enters this summary."""
        rows = [row for row in situation.rows if row.index is not None or row.source.item]
        if ported.just_cut(situation) or (situation.cause == "manual" and _compacted(situation)):
            return None
        if (first := self._first_kept(rows, situation)) is None:
            return None
        turns = [n for n, row in enumerate(rows[: first + 1]) if ported.is_prompt(row)]
        turn = turns[-1] if turns else first
        history, prefix, kept = (
            [row for row in part if row.message.role != "system" and not _is_blank(row)]
            for part in (rows[:turn], rows[turn:first], rows[first:])
        )
        worthwhile = history or prefix or (not situation.fits and ported.is_folded(situation))
        return Split(history, prefix, kept) if worthwhile else None

    def _first_kept(self, rows: Sequence[Row], situation: Situation) -> int | None:
        messages = [row.message for row in rows]
        points = [
            position
            for position, row in enumerate(rows)
            if ported.is_prompt(row)
            or (row.message.role == "assistant" and starts_step(messages, position))
        ]
        if not points:
            return None
        first, total = points[0], 0
        for position in reversed(range(len(rows))):
            total += (tokens := size(rows[position]))
            if tokens and total >= self.keep_recent_tokens:
                first = next((point for point in points if point >= position), points[-1])
                if situation.cause == "overflow" and all(map(_is_blank, rows[first + 1 :])):
                    return first + 1  # The newest message is itself too large to keep.
                break
        while first and _is_blank(rows[first - 1]):
            first -= 1
        return first

    def _compact(self, situation: Situation, split: Split, reason: str) -> Planning:
        def cap(share: float) -> int:
            tokens = int(share * self.reserve_tokens)
            return min(tokens, situation.max_output or tokens)

        summary = previous = ported.previous_summary(situation)
        if split.history or ported.is_folded(situation):
            request = prompts.history_request(
                split.history, previous, cap(HISTORY_SHARE), situation
            )
            summary = yield request
        if split.turn_prefix:
            prefix = yield prompts.prefix_request(split.turn_prefix, cap(PREFIX_SHARE))
            earlier = summary or "No prior history."
            summary = f"{earlier}\n\n---\n\n**Turn Context (split turn):**\n\n{prefix}"
        files = prompts.file_lists(split.history + split.turn_prefix, ported.state_of(situation))
        summary = f"{summary}{prompts.listed(files)}"
        system = "\n\n".join(_system_texts(situation.rows))
        rows = [note(system, SNAPSHOT, "system")] if system else []
        rows += [note(wrapped(summary), ported.SUMMARY), *split.kept]
        length = len(situation.history)
        return ported.cut(situation, rows, reason, summary=summary, summarized_at=length, **files)


def wrapped(summary: str) -> str:
    lead = "What came before this point was compacted. This summary stands in for it:"
    return f"{lead}\n\n{ported.tagged('summary', summary)}"


def context_tokens(situation: Situation) -> int:
    """The last usage since the last cut, plus what came later; without one, all is estimated."""
    sizes = ported.per_row(situation, "pi sizes", size)
    if usage := ported.reported(situation):
        return usage[0] + sum(sizes[usage[1] :])
    return ceil(situation.frame.chars / 4) + sum(sizes)


def size(row: Row) -> int:
    """Four characters a token. A summary is measured without the words around it."""
    message = row.message
    chars = -len(wrapped("")) if row.reason == ported.SUMMARY else 0
    chars += MEDIA_CHARS * len(message.media)
    for part in message.parts:
        if isinstance(part, Call):
            chars += javascript.length(part.name) + javascript.json_length(part.arguments)
        elif not isinstance(part, Media):
            chars += javascript.length(part.text)
    return ceil((chars + sum(javascript.length(block.text) for block in message.reasoning)) / 4)


def _compacted(situation: Situation) -> bool:
    return ported.state_of(situation).get("summarized_at") == len(situation.history)


def _system_texts(rows: Sequence[Row]) -> list[str]:
    return [row.message.text for row in rows if row.message.role == "system" and row.message.text]


def _is_blank(row: Row) -> bool:
    return row.message.role == "user" and not row.message.parts
