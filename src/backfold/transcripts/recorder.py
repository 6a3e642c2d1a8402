"""What every importer writes to: a valid Chat Completions history, and the agent's own cuts.

A reply is followed at once by a placeholder for each call's result. So results may come late, out
of order or never, and a message's position is final as soon as it is added.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from backfold.core.checkpoint import Checkpoint, Edit, Entry, Keep, Note
from backfold.core.errors import FormatError, LimitError
from backfold.core.history import snapshot
from backfold.core.limits import MAX_MESSAGES
from backfold.core.mend import ORPHAN_LEAD
from backfold.core.messages import Call, Json, Role, to_json
from backfold.core.quoting import fenced
from backfold.core.tokens import Usage
from backfold.transcripts import content
from backfold.transcripts.transcript import Transcript
from backfold.wire import wire_format
from backfold.wire.base import blocks_of, count_at, text_block, text_of

UNANSWERED = "[no result was recorded]"
ATTACHED = "[images returned by the tool calls above]"
CLEARED = "[Old tool result content cleared]"
MAX_CUT_ROWS = 25 * MAX_MESSAGES
"""Messages that all of a file's cuts may list together."""

Shown: TypeAlias = int | Note
"""One place in the agent's view: a history message by position, or text that the agent added."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A tool call as an agent stores it. The arguments are an object, its JSON, or free text."""

    id: str
    name: str
    arguments: Any


class Recorder:
    """A `key` is the agent's own id for a record, by which its compactions refer to it."""

    def __init__(self, agent: str) -> None:
        self.agent = agent
        self.model = ""
        self.window = 0
        self.items: list[Json] = []
        self.leading: list[Json] = []
        self.tools: dict[str, Json] = {}
        self.view: list[Shown] = []
        """What the agent would send now."""
        self.usage: dict[int, Usage] = {}
        self.unsent: set[int] = set()
        self.answers: dict[str, int] = {}
        """Where the result of the newest call with each id stands."""
        self.keyed: dict[Hashable, list[int]] = {}
        self._failed: set[int] = set()
        self._uses: dict[str, int] = {}
        self._waiting: dict[str, list[int]] = {}
        self._edits: dict[int, Edit | None] = {}
        self._cuts: list[Checkpoint] = []
        self._cut_rows = 0

    def say(self, role: str, given: Any, key: Hashable = None) -> None:
        """Add a system or a user message, unless it is empty."""
        blocks = content.blocks(given)
        if not blocks:
            return
        text, media = content.text(blocks), content.media(blocks)
        item = {"role": role, "content": [*blocks_of(text), *media] if media else text}
        if role == "system" and not self.items:
            self.leading.append(item)
        else:
            self._add(item, key)

    def reply(
        self,
        given: Any,
        calls: Sequence[ToolCall] = (),
        *,
        thinking: str = "",
        usage: Usage | None = None,
        key: Hashable = None,
    ) -> range:
        """Add one reply of the model. Returns its position and those of its results."""
        start, text = len(self.items), content.text(given)
        if not (text.strip() or calls):
            return range(0)
        item: Json = {"role": "assistant", "content": text or None}
        if thinking:
            item["reasoning_content"] = text_of(thinking, "thinking")
        if usage is not None and usage.input:
            self.usage[start] = usage
        self._add(item, key)
        for call in map(self._call, calls):
            item.setdefault("tool_calls", []).append(call)
            self._add({"role": "tool", "tool_call_id": call["id"], "content": UNANSWERED}, key)
        for position, asked in reversed(list(enumerate(calls, start + 1))):
            self._waiting.setdefault(asked.id, []).append(position)
            self.answers[asked.id] = position
        return range(start, len(self.items))

    def result(self, call_id: str, given: Any, error: object = False, key: Hashable = None) -> None:
        """Answer the newest unanswered call with this id."""
        text = content.text(given)
        if not self._waiting.get(call_id):
            if call_id not in self.answers:
                self.say("user", f"{ORPHAN_LEAD}\n{fenced(text)}", key)
            return
        position = self._waiting[call_id].pop()
        self.items[position]["content"] = text
        self.keyed.setdefault(key, []).append(position)
        if error:
            self._failed.add(position)
        if media := content.media(given):
            # Chat Completions takes no image in a tool message.
            last = self.items[-1]["content"]
            if isinstance(last, list) and last[0] == text_block(ATTACHED):
                last += media
            else:
                self._add({"role": "user", "content": [text_block(ATTACHED), *media]}, key)

    def tool(self, name: str, description: str | None, parameters: Json | None) -> None:
        schema = parameters or {"type": "object", "properties": {}}
        self.tools[name] = wire_format("chat").tool(name, description or "", snapshot(schema))

    def positions(self, keys: Iterable[Hashable]) -> list[int]:
        """Where the messages of these records stand, each once."""
        return list(dict.fromkeys(at for key in keys for at in self.keyed.get(key, ())))

    def amend(self, position: int, text: str | None, reason: str, stripped: bool = False) -> None:
        """From the next cut on, the agent sends `text` for this message, or nothing if `None`."""
        item = self.items[position]
        count = 1 if item["role"] == "tool" else len(blocks_of(item["content"]))
        same = text == content.text(item["content"])
        parts = [] if same else [(number, None if number else text) for number in range(count)]
        self._edits[position] = None if text is None else Edit(position, parts, stripped, reason)

    def cut(self, view: Iterable[Shown], reason: str, tokens: object = 0) -> None:
        """Record that from here on the agent sends `view`, then whatever is added later."""
        self.view = list(view)
        self._cut_rows += len(self.view)
        if self._cut_rows > MAX_CUT_ROWS:
            raise LimitError(
                f"its compactions list over {MAX_CUT_ROWS:,} messages in all. "
                "Keep only the part that you need."
            )
        self._cuts.append(
            Checkpoint(
                head="",
                length=len(self.items),
                entries=self._entries(),
                policy=self.agent,
                reason=reason,
                tokens_before=count_at(tokens),
            )
        )

    def finish(self, name: str, notes: Sequence[str]) -> Transcript:
        if not self.items:
            raise FormatError(f"{self.agent} has written no message to it yet. Try again later.")
        body: Json = {"model": str(self.model)} if self.model else {}
        body["messages"] = self.leading + self.items
        if self.tools:
            body["tools"] = list(self.tools.values())
        return Transcript(
            name,
            "chat",
            body,
            agent=self.agent,
            cuts=tuple(self._cuts),
            usage=self.usage,
            failed=frozenset(self._failed),
            unsent=frozenset(self.unsent),
            window=self.window or None,
            notes=tuple(notes),
        )

    def _add(self, item: Json, key: Hashable) -> None:
        if len(self.items) >= MAX_MESSAGES:
            raise LimitError(
                f"it holds over {MAX_MESSAGES:,} messages. Keep only the part that you need."
            )
        self.keyed.setdefault(key, []).append(len(self.items))
        self.view.append(len(self.items))
        self.items.append(item)

    def _call(self, call: ToolCall) -> Json:
        given = call.arguments or {}
        text = given if isinstance(given, str) else to_json(given)
        arguments = given if isinstance(given, dict) else Call("", "", text).arguments
        sound = stem = text_of(call.id or "call", "id")
        while sound in self._uses:
            self._uses[stem] += 1
            sound = f"{stem}_{self._uses[stem]}"
        self._uses[sound] = 1
        function = {"name": text_of(call.name, "name"), "arguments": to_json(snapshot(arguments))}
        return {"id": sound, "type": "function", "function": function}

    def _entries(self) -> tuple[Entry, ...]:
        entries: list[Entry] = []
        for shown in self.view:
            if isinstance(shown, Note):
                entries.append(shown)
            elif shown in self._edits:
                entries += filter(None, [self._edits[shown]])
            elif entries and isinstance(last := entries[-1], Keep) and last.stop == shown:
                entries[-1] = Keep(last.start, shown + 1)
            else:
                entries.append(Keep(shown, shown + 1))
        return tuple(entries)


def summary(given: Any, role: Role = "user") -> Note:
    return Note(role, content.text(given), "summary")


def usage_of(fields: Any, inputs: Sequence[str], output: str, cached: str = "") -> Usage:
    """`inputs` name the counts that add up to the whole input. A dot leads into an object."""

    def count(name: str) -> int:
        return count_at(fields, *name.split("."))

    return Usage(sum(map(count, inputs)), count(output), count(cached))
