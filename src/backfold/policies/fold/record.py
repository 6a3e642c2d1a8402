"""What happened, read once from the original messages and kept up to date as they grow."""

import re
import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from backfold.core.archive import address
from backfold.core.history import History
from backfold.core.messages import Call, Media, Message, Result, Text
from backfold.core.tokens import estimate
from backfold.policies.fold import shell
from backfold.policies.fold.abridging import Span
from backfold.policies.fold.chunks import names_in
from backfold.policies.fold.files import File, Files
from backfold.policies.fold.outcomes import RUNNING, UNANSWERED, Outcome, outcome_of
from backfold.policies.fold.sources import (
    Origin,
    Revision,
    Revisions,
    Source,
    current_chunks,
    replaced_lines,
)
from backfold.policies.fold.uses import Change, Kind, Use, use_of
from backfold.policies.fold.voices import Voice, voice_of

COMMANDS = "Commands you ran"
MAX_SOURCES = 1_500
"""How far back sources are scored, so that a cut's cost follows the window and not the history."""
_PARTIAL = re.compile(r"more lines|howing lines|truncated|offset|unchanged|omitted", re.IGNORECASE)
_REMARKS = {"failed": "NOT applied", "unknown": "unconfirmed", "ok": ""}


@dataclass(slots=True, eq=False)
class Action:
    """One call, with its result."""

    index: int
    step: int
    request: int
    """How many messages the user had typed by then."""
    call_id: str
    tool: str
    use: Use
    is_command: bool
    call_address: str
    address: str
    """That of its result, once there is one."""
    output: str = ""
    outcome: Outcome = UNANSWERED
    arguments: Source | None = None
    _goal: tuple[str, ...] | None = None

    @property
    def goal(self) -> tuple[str, ...]:
        """The same for two calls that try the same thing."""
        if self._goal is None:
            tool, subject = "edit" if self.use.kind == "edit" else self.tool, self.use.subject
            self._goal = shell.goal(subject) if self.is_command else (tool, subject)
        return self._goal

    @property
    def finished(self) -> bool:
        return self.outcome not in (UNANSWERED, RUNNING)

    @property
    def title(self) -> str:
        return self.use.subject if self.is_command else f"{self.tool} {self.use.subject}"


@dataclass(slots=True, eq=False)
class Said:
    """A text block in the user's role, or a reply that ended a turn."""

    index: int
    request: int
    address: str
    text: str
    voice: Voice = "typed"
    words: str = ""
    """The text without what a program wrapped around it."""
    tokens: int = 0
    remarks: list[Span] | None = None
    """Found when it is first shortened."""


class Record:
    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        self.kinds = kinds
        self.lock = threading.Lock()
        self.length = 0
        self.head = ""
        self.chars = 0
        self.bulk = 0
        """Like `chars`, but with media and reasoning, as a chain counts them."""
        self.step = 0
        """How many replies there have been."""
        self.actions: list[Action] = []
        self.plans: list[Action] = []
        self.user_texts: list[Said] = []
        self.requests: list[Said] = []
        """Those that the user typed."""
        self.conclusions: list[Said] = []
        self.system_indexes: list[int] = []
        self.sources: list[Source] = []
        self.files = Files()
        self.revisions: Revisions = {}
        self.edited_step = 0
        self.written_at: dict[str, int] = {}
        """The step at which the agent or the user last wrote each name."""
        self._clock = 0
        self._waiting: dict[str, deque[Action]] = {}
        self._calls: dict[str, Source] = {}

    def leads_to(self, history: History) -> bool:
        length = self.length
        return not length or (length <= len(history) and history[length - 1].id == self.head)

    def catch_up(self, history: History, stop: int) -> None:
        for index, message in enumerate(history[self.length : stop], self.length):
            if message.role == "system":
                self.system_indexes.append(index)
            elif message.role == "assistant":
                self._reply(index, message, bool(index) and history[index - 1].role == "assistant")
            else:
                self._input(index, message)
            self.length, self.head, self.bulk = index + 1, message.id, self.bulk + message.chars
            self.chars += sum(len(p.text) for p in message.parts if not isinstance(p, Media))

    def read_ahead(self, history: History, chars: int) -> None:
        """Catch up by about `chars`, and bring the chunks up to date, so that a cut need not."""
        known, goal = self._clock, self.bulk + chars
        while self.length < len(history) and self.bulk < goal:
            self.catch_up(history, self.length + 1)
        for source in self.sources[-MAX_SOURCES:]:
            if (source.chunks or source.number > known) and not source.void:
                current_chunks(source, self.revisions)
                if source.title:
                    replaced_lines(source, self.revisions)

    def _reply(self, index: int, message: Message, joined: bool) -> None:
        if not joined:
            for unanswered in self._waiting.values():
                for action in unanswered:
                    self._result(action.index, action)
            self._waiting.clear()
            self.step += 1
        elif message.calls and self.conclusions and self.conclusions[-1].index == index - 1:
            self.conclusions.pop()
        written = [text := message.text]
        if text.strip():
            self._source("said", index, address(message), text, "What you said")
            if not message.calls:
                self.conclusions.append(Said(index, len(self.requests), address(message), text))
        for number, part in enumerate(message.parts):
            if isinstance(part, Call):
                use = self._call(index, part, address(message, number))
                written += (use.text, *use.reads)
                written += (t for c in use.changes for t in (c.path, c.old, c.new) if t)
        self.written_at.update(dict.fromkeys(names_in("\n".join(written)), self.step))

    def _call(self, index: int, call: Call, where: str) -> Use:
        use = use_of(call, self.kinds)
        is_command = use.kind == "shell"
        use = shell.with_files(use) if is_command else use
        request = len(self.requests)
        action = Action(
            index, self.step, request, call.id, call.name, use, is_command, where, where
        )
        self.actions.append(action)
        self._waiting.setdefault(call.id, deque()).append(action)
        if use.text and use.kind != "plan":
            title = COMMANDS if is_command else f"What you gave {call.name}"
            source = action.arguments = self._source("call", index, where, use.text, title)
            if earlier := self._calls.get(use.text):
                earlier.repeated, source.repeats = True, earlier.repeats + 1
            self._calls[use.text] = source
        return use

    def _input(self, index: int, message: Message) -> None:
        for number, part in enumerate(message.parts):
            where = address(message, number)
            if isinstance(part, Text) and part.text.strip():
                voice, words = voice_of(part.text)
                request = len(self.requests) + (voice == "typed")
                said = Said(index, request, where, part.text, voice, words, estimate(words))
                self.user_texts.append(said)
                if voice == "typed":
                    self.requests.append(said)
                    self.written_at.update(dict.fromkeys(names_in(words[:2_000]), self.step))
                if len(part.text) > 1_000:
                    self._source("told", index, where, part.text, "From messages to you")
            elif isinstance(part, Result) and (action := self._answered_by(part)):
                action.address, action.output = where, part.text
                action.outcome = outcome_of(action.use.kind, action.is_command, part)
                self._result(index, action)

    def _answered_by(self, result: Result) -> Action | None:
        """Gemini's results may leave out the id, and answer the oldest call of their name."""
        named = (each for each in self._waiting.values() if each[0].tool == result.name)
        waiting = self._waiting.get(result.call_id) or (result.name and next(named, None))
        if not waiting:
            return None
        action = waiting.popleft()
        if not waiting:
            del self._waiting[action.call_id]
        return action

    def _result(self, index: int, action: Action) -> None:
        use, failed = action.use, action.outcome.state == "failed"
        if use.kind == "plan" and not failed:
            self.plans.append(action)
        if failed and action.arguments:
            action.arguments.remark = action.outcome.words
        for change in use.changes:
            self._change(action, change)
        if not action.output.strip() or (use.kind in ("edit", "plan") and not failed):
            return
        files = () if failed else tuple(self._touch(path, action) for path in use.reads)
        for file in files:
            file.reads[use.subject] += 1
        origin: Origin = "read" if files else "search" if use.kind == "search" else "output"
        title = "" if use.kind == "read" and files else f"Output of {action.title[:600]}"
        source = self._source(origin, index, action.address, action.output, title)
        source.files, source.first_line = files, use.first_line
        source.remark = action.outcome.words if failed else ""
        if not title:
            if use.whole and not _PARTIAL.search(action.output[:120] + action.output[-700:]):
                files[0].renewed = source.number
            else:
                self._revise(files[0], None, source)

    def _change(self, action: Action, change: Change) -> None:
        file, state = self._touch(change.path, action), action.outcome.state
        # A command that failed may have made its change first.
        state = "unknown" if state == "failed" and action.is_command else state
        file.edits[state] += 1
        file.edited_step, file.header = self.step, change.header
        file.last_edit = "the last failed" if state == "failed" else ""
        source = None
        if change.new and change.new.strip():
            origin: Origin = "attempt" if state == "failed" else "written"
            source = self._source(origin, action.index, action.call_address, change.new, "")
            source.files, source.first_line = (file,), int(change.old is None)
            source.remark = _REMARKS[state]
        if state == "failed":
            return
        file.reads.clear()
        self.edited_step = self.step
        self._clock += source is None
        if change.old is None:
            file.renewed = self._clock
            if change.new is None:
                file.last_edit = "last moved, removed or overwritten"
        elif change.old:
            self._revise(file, change, source)
        elif change.new is None:
            file.altered = self._clock

    def _touch(self, path: str, action: Action) -> File:
        return self.files.touch(path, action.use.folder, self.step)

    def _revise(self, file: File, change: Change | None, source: Source | None) -> None:
        of_file = self.revisions[file.name] = self.revisions.pop(file.name, [])
        of_file.append(Revision(self._clock, file, change, source))

    def _source(self, origin: Origin, index: int, where: str, text: str, title: str) -> Source:
        self._clock += 1
        source = Source(self._clock, origin, index, self.chars, where, text, title)
        self.sources.append(source)
        return source
