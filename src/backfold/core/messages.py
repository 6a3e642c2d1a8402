"""Messages as Backfold sees them, whatever the wire format.

One wire item is one `Message`. It holds what compaction has to reason about; everything else
stays in the item, which is what gets sent.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

Json: TypeAlias = dict[str, Any]
Role: TypeAlias = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Media:
    """An image, a document or a sound."""

    kind: str
    text: str
    """Its URL, file id or base64 data. Never measured or searched as text."""
    tokens: int
    longest_side: int = 0


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    text: str
    """The arguments as written: JSON, unless the tool takes free text."""

    @property
    def arguments(self) -> Json:
        """The arguments parsed. Anything but a JSON object comes back under the key `input`."""
        try:
            parsed = json.loads(self.text)
        except (ValueError, RecursionError):
            parsed = None
        return parsed if isinstance(parsed, dict) else {"input": self.text}


@dataclass(frozen=True, slots=True)
class Result:
    call_id: str
    text: str
    error: bool | None = None
    """The format's own error flag, if it has one and it was set."""
    media: tuple[Media, ...] = ()
    name: str = ""
    """The tool's name, in formats that repeat it on the result."""


@dataclass(frozen=True, slots=True)
class Opaque:
    """A block that we pass on without understanding it."""

    kind: str
    text: str
    """Its JSON."""
    tokens: int
    essential: bool = False
    """Later turns rely on it (a tool definition, a provider's own compaction): never dropped."""


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str
    sealed_chars: int = 0
    """Length of its signature or encrypted form; 0 for plain text."""


Part: TypeAlias = Text | Media | Call | Result | Opaque


@dataclass(slots=True, eq=False)
class Message:
    """One wire item. Any item that holds a result has the role `tool`."""

    role: Role
    parts: tuple[Part, ...]
    reasoning: tuple[Reasoning, ...] = ()
    """Kept apart from `parts` because clients drop it at will, which must not change an id."""
    continues: bool = False
    """It depends on the step before it (a server tool's late result), so no cut may part them."""
    flaw: str = ""
    """Why the provider would refuse this item alone. Rewriting the item mends it."""
    id: str = ""
    """Its place in the hash chain; empty for a message that is not history."""
    item: Json | None = None
    """A private copy of the wire item, for a message that was read from one."""
    tokens: int = 0
    """Its uncalibrated size; 0 until `tokens.weigh` has seen it."""

    calls: tuple[Call, ...] = field(init=False)
    results: tuple[Result, ...] = field(init=False)
    media: tuple[Media, ...] = field(init=False)
    chars: int = field(init=False)
    """Length of all it carries, media included: near enough to its bytes on the wire."""

    def __post_init__(self) -> None:
        calls, results, media, chars = [], [], [], 0
        for part in self.parts:
            chars += len(part.text)
            if isinstance(part, Call):
                calls.append(part)
            elif isinstance(part, Media):
                media.append(part)
            elif isinstance(part, Result):
                results.append(part)
                for attached in part.media:
                    media.append(attached)
                    chars += len(attached.text)
        for block in self.reasoning:
            chars += len(block.text) + block.sealed_chars
        self.calls, self.results = tuple(calls), tuple(results)
        self.media, self.chars = tuple(media), chars

    @property
    def text(self) -> str:
        """Its text blocks, one after another."""
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def essential(self) -> bool:
        return any(isinstance(part, Opaque) and part.essential for part in self.parts)


def starts_step(messages: Sequence[Message], index: int) -> bool:
    """Whether a cut just before `messages[index]` parts nothing that belongs together.

    A step is a user message, or one reply (reasoning, text, calls) with all its results.
    """
    if index == 0:
        return True
    message = messages[index]
    if message.role == "tool" or message.continues:
        return False
    return not (message.role == "assistant" == messages[index - 1].role)


def step_start(messages: Sequence[Message], index: int) -> int:
    """Where the step that holds `messages[index]` begins."""
    while not starts_step(messages, index):
        index -= 1
    return index


def strings(value: object) -> Iterator[str]:
    """Every string inside a JSON value, keys aside."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            pending.extend(reversed(value.values()))
        elif isinstance(value, list):
            pending.extend(reversed(value))


def to_json(value: object) -> str:
    """Compact JSON with text left readable."""
    return _ENCODER.encode(value)


def to_bytes(text: str) -> bytes:
    """UTF-8 that lets through the lone surrogates which real clients send."""
    return text.encode("utf-8", "surrogatepass")


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
