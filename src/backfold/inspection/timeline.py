"""A session as the series of its requests: as the agent made them, or as a policy would."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil

from backfold.core import models
from backfold.core.checkpoint import Checkpoint, project
from backfold.core.errors import BudgetError, FormatError, SettingsError
from backfold.core.history import History, Settled, read_history
from backfold.core.mend import mend
from backfold.core.messages import Json, Message, starts_step
from backfold.core.rows import Row, kept
from backfold.core.tokens import Meter, Usage, estimate
from backfold.core.wire import Frame
from backfold.engine.binding import frame_of
from backfold.engine.prepared import Prepared
from backfold.inspection.sizes import Sizes, sizes
from backfold.inspection.stages import KEPT, UNSENT, Fate, Stage, following
from backfold.transcripts import Transcript
from backfold.wire import wire_format
from backfold.wire.base import Request


@dataclass(frozen=True, slots=True)
class Step:
    """One request: the one before a reply, or last of all the one that would come next."""

    number: int
    length: int
    """How many history messages there were."""
    stage: int
    sizes: Sizes
    reported: Usage | None


@dataclass(frozen=True, slots=True)
class Cut:
    number: int
    step: int
    """The first step that it bears on."""
    stage: Stage
    checkpoint: Checkpoint
    before: int
    after: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Timeline:
    transcript: Transcript
    policy: str
    """Empty for the session as it was recorded."""
    source: Request
    history: History
    frame: Frame
    meter: Meter
    window: int | None
    unsent: frozenset[int]
    stages: list[Stage]
    steps: list[Step]
    cuts: list[Cut]

    def step(self, number: int) -> Step:
        """Counted from 1, or from the end if negative."""
        if not 1 <= abs(number) <= len(self.steps):
            raise SettingsError(f"There is no step {number}. Choose from 1 to {len(self.steps)}.")
        return self.steps[number - 1 if number > 0 else number]

    def step_after(self, length: int) -> int:
        """The number of the first step that has `length` messages behind it."""
        return bisect_left(self.steps, length, key=lambda step: step.length) + 1

    def view(self, step: Step) -> list[Row]:
        stage = self.stages[step.stage]
        return stage.view + kept(self.history, stage.length, step.length)

    def sent(self, step: Step) -> list[Row]:
        stage = self.stages[step.stage]
        rows = stage.sent + kept(self.history, stage.length, step.length)
        return [row for row in rows if row.index not in self.unsent]

    def fates(self, step: Step) -> list[Fate]:
        found: dict[int, Fate] = {}
        for stage in self.stages[: step.stage + 1]:
            found.update(stage.changes)
        found.update(dict.fromkeys(self.unsent, UNSENT))
        return [found.get(index, KEPT) for index in range(step.length)]

    def request(self, step: Step) -> Json:
        """The body that the model receives."""
        wire, checkpoint = wire_format(self.transcript.format), self.stages[step.stage].checkpoint
        body = _up_to(self.transcript, self.source, step.length)
        if not (step.stage or self.unsent):
            return body
        rows = mend(self.sent(step), wire.grammar).rows
        return wire.lower(wire.open(body), rows, checkpoint.carried if checkpoint else None)


def recorded(transcript: Transcript, window: int | None = None) -> Timeline:
    """The session with the cuts that its file, or the store, records."""
    source, history = _opened(transcript)
    read = wire_format(transcript.format).read
    stages = [Stage()]
    for checkpoint in transcript.cuts:
        rows = project(History(history.chain, checkpoint.length), checkpoint, read)
        stages.append(following(stages[-1], checkpoint.length, rows, rows, checkpoint))
    guess = models.known_window(source.model)
    if guess and any(usage.input > guess for usage in transcript.usage.values()):
        guess = None  # The same model is often sold with a larger window.
    return _timeline(transcript, "", source, history, stages, window or transcript.window or guess)


def replayed(transcript: Transcript, policy: str, prepare: Callable[[Json], Prepared]) -> Timeline:
    """The session as it would have gone, had `prepare` built each request."""
    source, history = _opened(transcript)
    source = replace(source, items=list(map(Settled, source.items)))
    stages, window = [Stage()], None
    for number, length in enumerate(_lengths(transcript, history), 1):
        try:
            step = prepare(_up_to(transcript, source, length)).step
        except BudgetError as error:
            raise BudgetError(f"At step {number}: {error}") from None
        if step is None:
            raise FormatError("The server holds part of this conversation. Give all of it.")
        last, sent, window = stages[-1], step.view.sent, step.before.budgets.window
        is_new = step.checkpoint != last.checkpoint
        if is_new or not _extends(last, length, sent):
            checkpoint = step.checkpoint if is_new else last.checkpoint
            view = project(step.before.history, checkpoint, wire_format(transcript.format).read)
            stages.append(following(last, length, view, sent, checkpoint))
    return _timeline(transcript, policy, source, history, stages, window)


def _extends(stage: Stage, length: int, sent: list[Row]) -> bool:
    """Whether a request is the stage's own, with the later messages untouched after it."""
    if len(sent) != len(stage.sent) + length - stage.length:
        return False
    later = enumerate(sent[len(stage.sent) :], stage.length)
    return all(row.index == index and row.original is None for index, row in later) and all(
        row is old or (row.index, row.message.parts) == (old.index, old.message.parts)
        for row, old in zip(sent, stage.sent, strict=False)
    )


def _opened(transcript: Transcript) -> tuple[Request, History]:
    wire = wire_format(transcript.format)
    source = wire.open(transcript.body)
    if not source.items:
        raise FormatError("The conversation has only system text. Give one with a user message.")
    return source, read_history(source.items, wire.read)


def _up_to(transcript: Transcript, source: Request, length: int) -> Json:
    key = wire_format(transcript.format).items_key
    return {**transcript.body, key: source.leading + source.items[:length]}


def _lengths(transcript: Transcript, history: Sequence[Message]) -> list[int]:
    split = wire_format(transcript.format).grammar.split_replies
    replies = (index for index, message in enumerate(history) if message.role == "assistant")
    return [n for n in replies if n and (not split or starts_step(history, n))] + [len(history)]


def _timeline(
    transcript: Transcript,
    policy: str,
    source: Request,
    history: History,
    stages: list[Stage],
    window: int | None,
) -> Timeline:
    frame = frame_of(wire_format(transcript.format), source, history.chain, estimate)
    timeline = Timeline(
        transcript=transcript,
        policy=policy,
        source=source,
        history=history,
        frame=frame,
        meter=Meter(estimate, models.first_scale(source.model)),
        window=window,
        unsent=frozenset() if policy else transcript.unsent,
        stages=stages,
        steps=[],
        cuts=[],
    )
    _measure(timeline)
    return timeline


def _measure(timeline: Timeline) -> None:
    """Fill in the steps and the cuts, adding up each message once for each stage that holds it."""
    meter, frame, stages = timeline.meter, timeline.frame, timeline.stages

    def size(rows: list[Row]) -> Sizes:
        return sizes((row for row in rows if row.index not in timeline.unsent), meter)

    fixed = Counter(
        system=ceil(meter.scale * frame.system_weight), tools=ceil(meter.scale * frame.tools_weight)
    )
    usage = {} if timeline.policy else timeline.transcript.usage
    running, counted, current, gap = fixed, 0, 0, 0
    for number, length in enumerate(_lengths(timeline.transcript, timeline.history), 1):
        passed = []
        while current + 1 < len(stages) and (stage := stages[current + 1]).length <= length:
            before = running + size(kept(timeline.history, counted, stage.length))
            running, counted, current = fixed + size(stage.sent), stage.length, current + 1
            passed.append((stage, before.total() + gap, running.total()))
        running, counted = running + size(kept(timeline.history, counted, length)), length
        if reported := usage.get(length):
            gap = max(0, reported.input - running.total())
        whole = running + Counter(unrecorded=gap)
        timeline.steps.append(Step(number, length, current, whole, reported))
        timeline.cuts.extend(
            Cut(stage.cuts, number, stage, stage.checkpoint, before, after + gap)
            for stage, before, after in passed
            if stage.is_cut and stage.checkpoint
        )
