"""The view as OpenHands sees it: events, where they may be cut, and what a summariser gets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from backfold.core.messages import Call, Message, Part, Result
from backfold.core.rows import Row
from backfold.policies.ported import FOLD, answers, flat, grouped, is_summary

PREVIEW_CHARS = 500
BROKEN = "its call or result is missing"


@dataclass(frozen=True, slots=True)
class Event:
    """The system text, a message, one call of a reply, or one result."""

    row: Row | None = None
    """`None` for the system text."""
    part: Call | Result | None = None
    opens_row: bool = True
    opens_unit: bool = True
    tool: str = ""

    def preview(self) -> str:
        """All that the summariser learns of it: no arguments, and 500 characters at most."""
        assert self.row is not None
        message = self.row.message
        if isinstance(self.part, Result):
            shown = _short(self.part.text + _images(len(self.part.media)))
            return f"ObservationEvent (environment)\n  Tool: {self.tool}\n  Result: {shown}"
        if self.part is not None:
            thought = _short(message.text) if self.opens_row else ""
            return f"ActionEvent (agent)\n  Thought: {thought}\n  Action: ToolAction"
        text = message.text + _images(len(message.media))
        # A fold stands for the opening events as well, which a summary never does.
        text = text if self.row.reason == FOLD else _short(text, PREVIEW_CHARS - 3)
        if is_summary(self.row):
            return f"CondensationSummaryEvent (environment)\n  user: {text}"
        source = "agent" if message.role == "assistant" else "user"
        thinking = f" [Thinking blocks: {len(message.reasoning)}]" if _thinks(message) else ""
        return f"MessageEvent ({source})\n  {message.role}: {text or '[no text content]'}{thinking}"


def event_count(row: Row) -> int:
    return len(row.message.calls) + len(row.message.results) or 1


def events_of(rows: Sequence[Row]) -> Iterator[Event]:
    for unit in _units([row for row in rows if row.reason != BROKEN or row.message.parts]):
        for step in unit:
            tools = {id(result): call.name for call, result in answers(step)}
            for row in step:
                parts: Sequence[Call | Result | None] = row.message.calls or row.message.results
                for number, part in enumerate(parts or [None]):
                    opens_unit = number == 0 and row is unit[0][0]
                    yield Event(row, part, number == 0, opens_unit, tools.get(id(part), "unknown"))


def safe_cuts(events: Sequence[Event]) -> list[int]:
    return [*(position for position, event in enumerate(events) if event.opens_unit), len(events)]


def messages_of(events: Sequence[Event]) -> list[Message]:
    """What the events lower to, for counting. The first or last row may be there only in part."""
    present: dict[Row, list[Event]] = {}
    for event in events:
        if event.row is not None:
            present.setdefault(event.row, []).append(event)
    messages = []
    for row, its_events in present.items():
        message = row.message
        if len(its_events) < event_count(row):
            parts: list[Part] = [event.part for event in its_events if event.part]
            if its_events[0].opens_row:
                parts[:0] = [part for part in message.parts if not isinstance(part, Call | Result)]
            message = Message(message.role, tuple(parts))
        messages.append(message)
    return messages


def enforced(rows: Sequence[Row]) -> list[Row]:
    """The view's properties: one result a call, none without one, a unit whole or not at all."""
    sound = []
    for unit in _units(rows):
        results = [result for step in unit for _, result in answers(step)]
        members = flat(unit)
        whole = all(results) and all(len(r.message.calls) == len(r.source.calls) for r in members)
        paired = set(map(id, results)) if whole else set()
        for row in members:
            gone = {
                number: None
                for number, part in enumerate(row.message.parts)
                if (isinstance(part, Result) and id(part) not in paired)
                or (row.message.role == "assistant" and not whole)
            }
            sound.append(row.edited(gone, BROKEN).without_reasoning() if gone else row)
    return sound


def _units(rows: Sequence[Row]) -> list[list[list[Row]]]:
    """What no cut may part: a step, or a loop of tool steps of which only the first thinks."""
    units: list[list[list[Row]]] = []
    in_loop = False
    for step in grouped(rows):
        acts = any(row.message.calls for row in step)
        thinks = any(_thinks(row.message) for row in step)
        if in_loop and acts and not thinks:
            units[-1].append(step)
        else:
            units.append([step])
            in_loop = acts and thinks
    return units


def _thinks(message: Message) -> bool:
    """Signed thinking, which the provider wants back for as long as its loop runs."""
    return any(block.sealed_chars for block in message.reasoning)


def _short(text: str, kept: int = PREVIEW_CHARS) -> str:
    return text if len(text) <= PREVIEW_CHARS else f"{text[:kept]}..."


def _images(count: int) -> str:
    return f" [Image: {count} URLs]" if count else ""
