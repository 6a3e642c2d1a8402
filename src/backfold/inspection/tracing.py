"""Following text through the cuts: what left and was needed later, and when a phrase left."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from backfold.core.archive import Query, address
from backfold.core.needs import needs, readable
from backfold.core.secrets import MASK
from backfold.inspection.texts import masked_readable
from backfold.inspection.timeline import Step, Timeline
from backfold.wire import wire_format


@dataclass(frozen=True, slots=True)
class Loss:
    """A name or a line that a cut's view lacked, and that a later call took from older history."""

    kind: str
    text: str
    address: str
    """The first message that held it."""
    step: int
    regained: bool
    """A message since the cut held it again, as when the agent reads a file a second time."""


def losses(timeline: Timeline) -> dict[int, list[Loss]]:
    """By the number of the cut in force. Each text counts once for each cut, at its first use."""
    if not timeline.cuts:
        return {}
    history, found = timeline.history, defaultdict(list)
    split = wire_format(timeline.transcript.format).grammar.split_replies
    needed = needs(history, timeline.frame.system, split_replies=split)
    shown = cache(lambda index: masked_readable(history[index]))
    in_force, held, since, read = 0, "", "", 0
    judged: set[str] = set()
    for step in timeline.steps:
        if not (number := timeline.stages[step.stage].cuts):
            continue
        stage = timeline.cuts[number - 1].stage
        if number != in_force:
            in_force, since, read, judged = number, "", stage.length, set()
            held = "\n".join(readable(row.message) for row in stage.sent)
        for need in needed.get(step.length, ()):
            if need.source is None or need.source >= stage.length or need.text in judged:
                continue
            judged.add(need.text)
            if need.text not in held:
                since += "\n" + "\n".join(map(readable, history[read : step.length]))
                read = step.length
                # A password is told by what stands before it, so its whole message is masked.
                text = need.text if need.text in shown(need.source) else MASK
                where, regained = address(history[need.source]), since.rfind(need.text) >= 0
                found[number].append(Loss(need.kind, text, where, step.number, regained))
    return dict(found)


@dataclass(frozen=True, slots=True)
class Passage:
    """A phrase enters the request or leaves it."""

    event: Literal["entered", "left"]
    step: int
    address: str | None = None
    """The history message that brought it, unless a cut did."""
    cut: int | None = None


@dataclass(frozen=True, slots=True)
class Trace:
    holders: list[int]
    """The history messages that hold the phrase."""
    in_system: bool
    passages: list[Passage]

    @property
    def present(self) -> bool:
        return self.in_system or [p.event for p in self.passages[-1:]] == ["entered"]


def trace(timeline: Timeline, text: str, step: Step) -> Trace:
    """Where `text` has been up to `step`, as one phrase in any case."""
    phrase = Query.parse(text).phrase
    earlier = enumerate(timeline.history[: step.length])
    holders = [index for index, message in earlier if phrase in readable(message).lower()]
    in_system = any(phrase in readable(message).lower() for message in timeline.frame.system)
    sendable = [index for index in holders if index not in timeline.unsent]
    passages = [] if in_system else list(_passages(timeline, phrase, sendable, step))
    return Trace(holders, in_system, passages)


def _passages(timeline: Timeline, phrase: str, holders: list[int], step: Step) -> Iterator[Passage]:
    stages, holding, present = timeline.stages[: step.stage + 1], set(holders), False
    ends = [stage.length for stage in stages[1:]] + [step.length]
    for stage, end in zip(stages, ends, strict=True):
        held = any(
            phrase in readable(row.message).lower()
            if row.index is None or row.edits
            else row.index in holding
            for row in stage.sent
        )
        if held != present:
            present, cut = held, stage.cuts if stage.is_cut else None
            yield Passage("entered" if held else "left", timeline.step_after(stage.length), cut=cut)
        first = bisect_left(holders, stage.length)
        if not present and first < len(holders) and holders[first] < end:
            present, where = True, address(timeline.history[holders[first]])
            yield Passage("entered", timeline.step_after(holders[first] + 1), where)
