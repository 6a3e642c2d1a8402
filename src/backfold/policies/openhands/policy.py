"""Forget the middle of the view, and put a summary where it was."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from backfold.core.errors import SettingsError, SummaryError
from backfold.core.messages import Message
from backfold.core.policy import Plan, Planning, Situation, SummaryRequest
from backfold.core.rows import Row, note
from backfold.core.tokens import weigh
from backfold.policies import ported
from backfold.policies.openhands.events import (
    Event,
    enforced,
    event_count,
    events_of,
    messages_of,
    safe_cuts,
)

INSTRUCTIONS = """\
You keep the running record of an agent's session. The events you are shown are about to be \
forgotten, and your record will stand in for them. Earlier records are among the events: carry \
forward whatever in them still holds. Be brief, and use the labels that suit the task.

USER_CONTEXT: the user's goals, requirements and corrections
TASK_TRACKING: each tracked task with its exact id and status (required if there are any)
COMPLETED: what is finished, with the outcome
PENDING: what remains
CURRENT_STATE: values and facts that the next steps rest on

For work on code, add:
CODE_STATE: paths, signatures, data structures
TESTS: failing cases and their errors
CHANGES: edits made
DEPS: dependencies and outside calls
VERSION_CONTROL_STATUS: branch, commits, pull requests"""
OMISSION = "\n[... the middle of this event is left out, so that the summariser has room ...]\n"
HARD_RESET_SHRINK = 0.8


@dataclass(frozen=True, kw_only=True)
class OpenHands:
    """The defaults are those of the SDK's `default_condenser`."""

    name: ClassVar[str] = "openhands"
    needs_summarizer: ClassVar[bool] = True

    max_size: int = 80
    """Events: the system text, each message, each call and each result."""
    keep_first: int = 4
    """Events that are never forgotten, short of a hard reset."""
    max_tokens: int | None = None
    minimum_progress: float = 0.1
    """The least share of the view that is worth a summary."""
    hard_reset_attempts: int = 5

    def __post_init__(self) -> None:
        ported.check_counts(self)
        if self.max_size // 2 - self.keep_first - 1 <= 0:
            raise SettingsError(
                f"A `keep_first` of {self.keep_first} leaves no tail under a `max_size` of "
                f"{self.max_size}. Lower the first, or raise the second."
            )

    def plan(self, situation: Situation) -> Planning | None:
        size = sum(ported.per_row(situation, "openhands events", event_count))
        tokens = count(situation)
        pressed = self.pressures(situation, size + bool(situation.frame.system), tokens)
        return self._condense(situation) if pressed and not ported.just_cut(situation) else None

    def pressures(self, situation: Situation, size: int, tokens: int) -> list[str]:
        """`events` is soft: it can wait for a better moment. The others are hard."""
        found = {
            "events": size > self.max_size,
            "request": situation.cause != "auto",
            "tokens": tokens > self._limit(situation) or not situation.fits,
        }
        return [pressure for pressure, present in found.items() if present]

    def _limit(self, situation: Situation) -> int:
        window = situation.budgets.working_window
        return min(window, self.max_tokens or window)

    def _condense(self, situation: Situation) -> Planning:
        rows = enforced(situation.rows)
        system = [Event()] if situation.frame.system else []
        events = [*system, *events_of(rows)]
        tokens = count(situation, messages_of(events))
        if not (pressures := self.pressures(situation, len(events), tokens)):
            return None
        reason = f"pressure of {' and '.join(pressures)}: {tokens:,} tokens, {len(events)} events"
        tail = min(self._tail(situation, pressure, events, tokens) for pressure in pressures)
        if forgotten := self._range(events, tail, len(system)):
            try:
                summary = yield _request(situation, events[forgotten])
            except SummaryError:
                pass
            else:
                return _condensation(situation, rows, events, forgotten, summary, reason)
        if pressures == ["events"]:
            return None
        return (yield from self._hard_reset(situation, events[len(system) :], reason))

    def _tail(self, situation: Situation, pressure: str, events: list[Event], tokens: int) -> int:
        """How many events to keep at the end: each pressure aims for half."""
        if pressure != "tokens":
            size = self.max_size if pressure == "events" else len(events)
            return size // 2 - self.keep_first - 1

        def up_to(stop: int) -> int:
            return count(situation, messages_of(events[:stop]))

        goal = up_to(self.keep_first) + tokens - self._limit(situation) // 2
        stops = range(self.keep_first + 1, len(events))
        return len(stops) - bisect_left(stops, True, key=lambda stop: up_to(stop) > goal)

    def _range(self, events: list[Event], tail: int, system: int) -> slice | None:
        """What to forget. Both ends move forward to a safe cut, so the tail may vanish."""
        cuts = safe_cuts(events)
        folds = [
            n for n, event in enumerate(events) if event.row and event.row.reason == ported.FOLD
        ]
        first = min([max(self.keep_first, system), *folds])
        if tail < 0 or first > len(events):
            return None
        start, end = (cuts[bisect_left(cuts, at)] for at in (first, len(events) - tail))
        enough = end - start >= max(1, len(events) * self.minimum_progress)
        return slice(start, end) if enough else None

    def _hard_reset(self, situation: Situation, events: list[Event], reason: str) -> Planning:
        """Forget everything, showing the summariser less after each failure."""
        cap = max((len(event.preview()) for event in events), default=0)
        failure = SummaryError("no hard reset is allowed")
        for _ in range(self.hard_reset_attempts):
            try:
                summary = yield _request(situation, events, cap)
            except SummaryError as error:
                failure, cap = error, int(cap * HARD_RESET_SHRINK)
            else:
                rows = [note(summary, ported.SUMMARY)]
                return ported.cut(situation, rows, f"hard reset under {reason}")
        raise failure


def count(situation: Situation, messages: Sequence[Message] | None = None) -> int:
    """By default of the whole view. The engine's counter stands in for OpenHands' tokenizer."""
    meter, weight = situation.meter, situation.view.load.weight
    if messages is not None:
        weight = sum(weigh(message, meter.count) for message in messages)
    return meter.measure(situation.frame.weight + weight)[0]


def _condensation(
    situation: Situation,
    rows: list[Row],
    events: list[Event],
    forgotten: slice,
    summary: str,
    reason: str,
) -> Plan:
    def position(event: int) -> int:
        row = events[event].row if event < len(events) else None
        return len(rows) if row is None else rows.index(row)

    head, tail = rows[: position(forgotten.start)], rows[position(forgotten.stop) :]
    return ported.cut(situation, [*head, note(summary, ported.SUMMARY), *tail], reason)


def _request(situation: Situation, events: Sequence[Event], cap: int = 0) -> SummaryRequest:
    previews = (_within(ported.inert(event.preview(), "EVENT"), cap) for event in events)
    return SummaryRequest(
        system=ported.with_focus(INSTRUCTIONS, situation),
        transcript="\n".join(f"<EVENT>\n{preview}\n</EVENT>" for preview in previews),
        after="\n\nWrite the record of these events.",
    )


def _within(text: str, cap: int) -> str:
    if not cap or len(text) <= cap:
        return text
    room = max(0, cap - len(OMISSION))
    return text[: (room + 1) // 2] + OMISSION + text[len(text) - room // 2 :]
