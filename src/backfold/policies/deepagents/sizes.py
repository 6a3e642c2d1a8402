"""How Deep Agents counts, and the amounts that its settings are given in."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from backfold.core.errors import SettingsError
from backfold.core.messages import Message, Opaque, Result, Text
from backfold.core.policy import Situation
from backfold.core.rows import Row
from backfold.core.wire import Frame
from backfold.policies.ported import check_counts, per_frame, per_row, reported

MESSAGE_TOKENS = 3
MEDIA_TOKENS = 85
MAX_USAGE_SCALE = 1.25


@dataclass(frozen=True, kw_only=True)
class Size:
    """An amount of conversation. As a trigger, all the amounts given must be reached."""

    tokens: int | None = None
    fraction: float | None = None
    """Of the window."""
    messages: int | None = None

    def __post_init__(self) -> None:
        check_counts(self)
        given = [each for each in (self.tokens, self.fraction, self.messages) if each is not None]
        if not given or min(given) <= 0 or (self.fraction or 0) > 1:
            raise SettingsError(f"{self} is no size. Give amounts above 0, a fraction up to 1.")

    def in_tokens(self, window: int) -> int:
        """0 if it is given in messages alone."""
        return max(self.tokens or 0, max(1, int(window * self.fraction)) if self.fraction else 0)

    def reached(self, window: int, tokens: int, messages: int, share: float = 1) -> bool:
        wanted = int(self.in_tokens(window) * share), int((self.messages or 0) * share)
        return tokens >= wanted[0] and messages >= wanted[1]


class Scales:
    """The counter for one request: characters per token, corrected by the last reported usage."""

    def __init__(self, situation: Situation) -> None:
        self.chars_per_token = 3.3 if "claude" in situation.model.lower() else 4.0
        key = f"deepagents sizes at {self.chars_per_token}"
        self.view = per_row(situation, key, lambda row: self.message(row.message))
        """The size of each row as it stands."""
        self._usage = reported(situation)
        self._rows = situation.rows
        self.frame = per_frame(situation, f"{key}, frame", lambda: self._frame(situation.frame))

    def _frame(self, frame: Frame) -> int:
        tools = sum(len(json.dumps(tool)) for tool in frame.tools)
        return self.text(tools) + self.messages(frame.system)

    def text(self, chars: int) -> int:
        return ceil(chars / self.chars_per_token)

    def message(self, message: Message) -> int:
        tokens = self.text(len(message.role) + _chars(message)) + MESSAGE_TOKENS
        return tokens + MEDIA_TOKENS * len(message.media)

    def messages(self, messages: Sequence[Message]) -> int:
        return sum(map(self.message, messages))

    def each(self, rows: list[Row]) -> list[int]:
        """The sizes of the view's rows, some of which may have been changed."""
        if rows is self._rows:
            return self.view
        unchanged = zip(rows, self._rows, self.view, strict=True)
        return [size if row is old else self.message(row.message) for row, old, size in unchanged]

    def scaled(self, sizes: Sequence[int], frame: int) -> int:
        scale = 1.0
        if self._usage:
            tokens, covered = self._usage
            scale = min(MAX_USAGE_SCALE, max(1, tokens / max(1, frame + sum(sizes[:covered]))))
        return ceil((frame + sum(sizes)) * scale)

    @property
    def latest_usage(self) -> int:
        """What the newest reply reported; 0 if it did not."""
        tokens, covered = self._usage or (0, len(self._rows))
        replied_since = any(row.message.role == "assistant" for row in self._rows[covered:])
        return 0 if replied_since else tokens


def _chars(message: Message) -> int:
    """LangChain measures calls and thinking by their Python `repr`."""
    chars = 0
    for part in message.parts:
        if isinstance(part, Result):
            chars += len(part.text) + len(part.call_id)
        elif isinstance(part, Text | Opaque):
            chars += len(part.text)
    if message.reasoning:
        blocks: list[object] = [
            {"type": "thinking", "thinking": block.text, "signature": "x" * block.sealed_chars}
            for block in message.reasoning
        ]
        blocks += (
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
            for call in message.calls
        )
        return chars + sum(len(repr(block)) for block in blocks)
    calls = [
        {"name": call.name, "args": call.arguments, "id": call.id, "type": "tool_call"}
        for call in message.calls
    ]
    return chars + (len(repr(calls)) if calls else 0)
