"""What happened, read once from the original messages and kept up to date as they grow."""

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from backfold.core.archive import address
from backfold.core.history import History
from backfold.core.messages import Call, Media, Message, Result, Text
from backfold.policies.fold import shell
from backfold.policies.fold.chunks import names_in, telling_lines
from backfold.policies.fold.files import File, Files
from backfold.policies.fold.outcomes import RUNNING, UNANSWERED, Outcome, outcome_of
from backfold.policies.fold.sources import Origin, Revision, Source
from backfold.policies.fold.uses import Change, Kind, Use, use_of
from backfold.policies.fold.voices import Voice, voice_of
from backfold.core.tokens import estimate

LATELY_STEPS = 12
_PARTIAL = re.compile(r"more lines|howing lines|truncated|offset|unchanged|omitted", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class Action:
    """One call, with its result."""

    number: int
    index: int
    step: int
    tool: str
    use: Use
    is_command: bool
    call_address: str
    address: str
    """That of its result, once there is one."""
    output: str = ""
    outcome: Outcome = UNANSWERED

    @property
    def finished(self) -> bool:
        return self.outcome not in (UNANSWERED, RUNNING)


@dataclass(slots=True, eq=False)
class Said:
    """A text block in the user's role, or a reply that ended a turn."""

    index: int
    address: str
    text: str
    voice: Voice = "typed"
    words: str = ""
    """The text without what a program wrapped around it."""
    tokens: int = 0


@dataclass(slots=True)
class Usage:
    """The names and lines that the agent and the user have themselves written."""

    names: dict[str, int] = field(default_factory=dict)
    """The step at which each was last written."""
    name_counts: dict[str, int] = field(default_factory=dict)
    lines: set[str] = field(default_factory=set)
    repeated_lines: set[str] = field(default_factory=set)
    lately: deque[frozenset[str]] = field(default_factory=lambda: deque(maxlen=LATELY_STEPS))

    def add(self, text: str, step: int) -> None:
        names, lines = names_in(text), telling_lines(text)
        self.lately.append(names)
        self.names.update(dict.fromkeys(names, step))
        for name in names:
            self.name_counts[name] = self.name_counts.get(name, 0) + 1
        self.repeated_lines |= lines & self.lines
        self.lines |= lines


class Record:
    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        self.kinds = kinds
        self.length = 0
        self.chars = 0
        self.step = 0
        """How many replies there have been."""
        self.actions: list[Action] = []
        self.plans: list[Action] = []
        self.user_texts: list[Said] = []
        self.conclusions: list[Said] = []
        self.system_indexes: list[int] = []
        self.sources: list[Source] = []
        self.files = Files()
        self.revisions: dict[str, list[Revision]] = {}
        """By the file's bare name."""
        self.usage = Usage()
        self.clock = 0
        """Ticks for each source and revision, to order them within one message too."""
        self._waiting: dict[str, deque[Action]] = {}

    def catch_up(self, history: History, stop: int) -> None:
        for index, message in enumerate(history[self.length : stop], self.length):
            if message.role == "system":
                self.system_indexes.append(index)
            elif message.role == "assistant":
                self._reply(index, message, joined=history[index - 1].role == "assistant")
            else:
                self._input(index, message)
            self.length = index + 1
            self.chars += sum(len(part.text) for part in message.parts if not isinstance(part, Media))

    def _reply(self, index: int, message: Message, joined: bool) -> None:
        if not joined:
            self.step += 1
            self._waiting.clear()
        elif message.calls and self.conclusions and self.conclusions[-1].index == index - 1:
            self.conclusions.pop()
        written = [text := message.text]
        if text.strip():
            self._source("said", index, address(message), text, "Your words")
            if not message.calls:
                self.conclusions.append(Said(index, address(message), text))
        for number, part in enumerate(message.parts):
            if isinstance(part, Call):
                use = self._call(index, part, address(message, number))
                written += (use.text, *use.reads)
                written += (t for c in use.changes for t in (c.path, c.old, c.new) if t)
        self.usage.add("\n".join(written), self.step)

    def _call(self, index: int, call: Call, where: str) -> Use:
        use = use_of(call, self.kinds)
        is_command = use.kind == "shell"
        use = shell.with_files(use) if is_command else use
        number = len(self.actions)
        action = Action(number, index, self.step, call.name, use, is_command, where, where)
        self.actions.append(action)
        self._waiting.setdefault(call.id, deque()).append(action)
        if use.text and use.kind != "plan":
            title = "Commands you ran" if is_command else f"What you gave {call.name}"
            self._source("call", index, where, use.text, title)
        return use

    def _input(self, index: int, message: Message) -> None:
        for number, part in enumerate(message.parts):
            where = address(message, number)
            if isinstance(part, Text) and part.text.strip():
                voice, words = voice_of(part.text)
                self.user_texts.append(Said(index, where, part.text, voice, words, estimate(words)))
                self.usage.add(part.text[:2_000], self.step)
                self._source("told", index, where, part.text, "From the user's side")
            elif isinstance(part, Result) and (waiting := self._waiting.get(part.call_id)):
                action = waiting.popleft()
                action.address, action.output = where, part.text
                action.outcome = outcome_of(action.use.kind, action.is_command, part)
                self._result(index, action)

    def _result(self, index: int, action: Action) -> None:
        use, failed = action.use, action.outcome.state == "failed"
        if use.kind == "plan" and not failed:
            self.plans.append(action)
        for change in use.changes:
            self._change(action, change)
        files = () if failed else tuple(self._touch(path, action) for path in use.reads)
        for file in files:
            file.reads[use.subject] += 1
            file.read_at = action.address
        if not action.output.strip() or (use.kind in ("edit", "plan") and not failed):
            return
        origin: Origin = "read" if files else "search" if use.kind == "search" else "output"
        title = f"Output of {use.subject if action.is_command else f'{action.tool} {use.subject}'}"
        source = self._source(origin, index, action.address, action.output, title)
        source.files, source.first_line = files, use.first_line
        source.remark = action.outcome.words if failed else ""
        if use.kind == "read" and files:
            source.title = ""
            if use.whole and not _PARTIAL.search(action.output[:120] + action.output[-700:]):
                files[0].renewed = source.number
            else:
                self._revise(files[0], None, source)

    def _change(self, action: Action, change: Change) -> None:
        file, state = self._touch(change.path, action), action.outcome.state
        # A command that failed may have made its change first.
        state = "unknown" if state == "failed" and action.is_command else state
        file.edits[state] += 1
        file.edited_step = self.step
        file.last_edit = "the last failed" if state == "failed" else ""
        if change.old is None and change.new is None and state != "failed":
            file.last_edit = "then moved, removed or overwritten"
        source = None
        if change.new and change.new.strip():
            origin: Origin = "attempt" if state == "failed" else "written"
            source = self._source(origin, action.index, action.call_address, change.new, "")
            source.files, source.first_line = (file,), int(change.old is None)
            source.remark = {"failed": "NOT applied", "unknown": "unconfirmed", "ok": ""}[state]
        if state == "failed":
            return
        file.reads.clear()
        self.clock += source is None
        if change.old is None:
            file.renewed = self.clock
        elif change.old:
            self._revise(file, change, source)
        elif change.new is None:
            file.altered = self.clock

    def _touch(self, path: str, action: Action) -> File:
        return self.files.touch(path, action.use.folder, self.step)

    def _revise(self, file: File, change: Change | None, source: Source | None) -> None:
        self.revisions.setdefault(file.name, []).append(Revision(self.clock, file, change, source))

    def _source(self, origin: Origin, index: int, where: str, text: str, title: str) -> Source:
        self.clock += 1
        source = Source(self.clock, origin, index, self.step, self.chars, where, text, title)
        self.sources.append(source)
        return source
