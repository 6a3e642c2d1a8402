"""What every wire format must say, and the logic that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, ClassVar

from backfold.core import models
from backfold.core.errors import FormatError, LimitError
from backfold.core.history import read_history, snapshot
from backfold.core.limits import MAX_MESSAGES
from backfold.core.mend import Grammar, mend
from backfold.core.messages import Json, Media, Message, Opaque, Part, Result, strings, to_json
from backfold.core.rows import Edits, Row, kept
from backfold.core.tokens import SEALED_CHARS_PER_TOKEN, Usage, estimate
from backfold.core.wire import ReasoningRule
from backfold.wire.detection import detect, format_of_envelope, format_of_item

CACHE_MARKS = ("cache_control", "prompt_cache_breakpoint")
ESSENTIAL_BLOCKS = ("compaction", "tool_addition", "tool_removal", "lasting_record")
"""Anthropic's, which gateways pass on in other formats too, and one for the adapters' use."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """A request body, taken apart. The items are still the caller's own objects."""

    body: Json
    leading: list[Json]
    """System messages at the start of the list."""
    items: list[Json]
    """The history."""
    system: list[Json]
    """All the system text, as items that `Wire.read` accepts."""
    tools: list[Json]
    model: str
    max_output: int | None


class Wire(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    grammar: ClassVar[Grammar]
    items_key: ClassVar[str] = "messages"
    leading_roles: ClassVar[tuple[str, ...]] = ()
    output_keys: ClassVar[tuple[str, ...]] = ()
    max_chars: ClassVar[int]
    max_media: ClassVar[int]
    max_media_if_large: ClassVar[int] = 2**62

    @abstractmethod
    def _read(self, item: Json) -> Message:
        """One item as a message. Missing and mistyped fields may simply raise."""

    @abstractmethod
    def write(self, message: Message, asking: Json | None = None) -> Json:
        """A new item for a message that holds one text, or the result of a call in `asking`."""

    @abstractmethod
    def rewrite(self, item: Json, row: Row) -> Json:
        """Apply the row's changes to `item`, a private copy, and mend the item's own flaw."""

    @abstractmethod
    def join(self, items: Sequence[Json]) -> Json:
        """One new item that holds all of these, which have one role."""

    @abstractmethod
    def tool(self, name: str, description: str, parameters: Json) -> Json:
        """An entry for the request's list of tools."""

    @abstractmethod
    def usage(self, response: Any) -> Usage | None:
        """The usage in a response, which may be a dict or an SDK object."""

    def tool_names(self, tool: Json) -> list[str]:
        return [str(tool.get("name"))]

    def system_field(self, body: Json) -> list[Json]:
        """System text that stands outside the list of messages, as items."""
        return []

    def max_output(self, body: Json) -> int | None:
        return next((body[key] for key in self.output_keys if type(body.get(key)) is int), None)

    def reasoning_rule(self, request: Request) -> ReasoningRule:
        """Through a gateway, the rules of the model behind it still apply."""
        manual = attribute(request.body, "thinking", "type") == "enabled"
        is_claude = "claude" in request.model.lower()
        return models.reasoning_rule(request.model, manual_thinking=manual) if is_claude else "free"

    def held_by_server(self, body: Json) -> bool:
        """Whether part of the history is on the server, which rules out compacting it here."""
        return False

    def edited_by_server(self, body: Json) -> bool:
        """Whether reported usage describes the server's edited copy rather than this body."""
        return False

    def carry(self, dropped: Sequence[Json], carried: Json | None) -> Json | None:
        """What to rescue from the items that a cut drops, given what earlier cuts rescued."""
        return None

    def finish(self, request: Request, items: list[Json], carried: Json | None) -> list[Json]:
        """Last touches to the items of a changed request."""
        return items

    def format_faults(self, request: Request, messages: Sequence[Message]) -> list[str]:
        """Broken rules of this format that `Grammar` does not cover."""
        return []

    def items(self, body: Json) -> object:
        return body.get(self.items_key)

    def tools(self, body: Json) -> Any:
        return body.get("tools")

    def open(self, body: Json) -> Request:
        """Take a request apart, at a cost that does not depend on what its messages hold."""
        if not isinstance(body, dict):
            raise FormatError(
                f"A request must be a dict, not a {type(body).__name__}. "
                f'Put a list of messages in one: {{"{self.items_key}": [...]}}.'
            )
        found = format_of_envelope(body) if self.items_key in body else None
        if self.items_key not in body and body.keys() & {"messages", "input", "contents"}:
            found = detect(body)
        self._expect(found, "The request")
        items, tools = self.items(body), self.tools(body) or []
        if not isinstance(items, list | tuple) or not items:
            raise FormatError(
                f"The request has no messages. Put at least one in `{self.items_key}`."
            )
        if len(items) > MAX_MESSAGES:
            raise LimitError(
                f"The request has over {MAX_MESSAGES:,} messages. Start a new session."
            )
        if not isinstance(tools, list | tuple):
            raise FormatError("The request's `tools` is not a list. Make it one, or leave it out.")
        leading = list(takewhile(self._leads, items))
        return Request(
            body=body,
            leading=leading,
            items=list(items)[len(leading) :]
            if isinstance(items, tuple)
            else items[len(leading) :],
            system=self.system_field(body) + leading,
            tools=list(tools),
            model=str(body.get("model") or ""),
            max_output=self.max_output(body),
        )

    def _leads(self, item: object) -> bool:
        return isinstance(item, dict) and item.get("role") in self.leading_roles

    def read(self, item: Json) -> Message:
        self._expect(format_of_item(item), "it")
        try:
            return self._read(item)
        except (KeyError, TypeError, AttributeError) as error:
            problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise FormatError(
                f"it is not a valid {self.title} message ({problem}). Fix it."
            ) from None

    def _expect(self, found: str | None, subject: str) -> None:
        if found not in (None, self.name):
            raise FormatError(
                f"{subject} is in the {found} format, not {self.name}. Set the format to {found}."
            )

    def lower(self, request: Request, rows: Sequence[Row], carried: Json | None = None) -> Json:
        """The request body for mended rows. Untouched messages are the caller's own objects."""
        theirs = request.items
        items: list[Json] = []
        runs: dict[int, list[Json]] = {}
        asking: dict[str, Json | None] = {}
        for row in rows:
            item = row.source.item if row.index is None else theirs[row.index]
            if item is None and row.message.results:
                asking = asking or {c.id: r.source.item for r in rows for c in r.message.calls}
                item = self.write(row.message, asking.get(row.message.results[0].call_id))
            elif item is None:
                item = self.write(row.message)
            elif row.original is not None or row.index is None:
                item = self._own_copy(item, row)
            if row.joined:
                runs.setdefault(len(items) - 1, [items[-1]]).append(item)
            else:
                items.append(item)
        for place, run in runs.items():
            items[place] = self.join([plain(item) for item in run])
        items = self.finish(request, items, carried)
        return {**request.body, self.items_key: request.leading + items}

    def _own_copy(self, item: Json, row: Row) -> Json:
        """Made again only if the caller has changed the item, or the copy that they were given."""
        match row.lowered:
            case (source, dict() as given, expected) if item == source and given == expected:
                return given
        copy: Json = snapshot(item)
        made = copy if row.original is None else self.rewrite(copy, row)
        row.lowered = (snapshot(item), made, snapshot(made))
        return made

    def with_tool(self, body: Json, tool: Json) -> Json:
        return {**body, "tools": [*(body.get("tools") or []), tool]}

    def validate(self, body: Json) -> list[str]:
        """Why the provider would refuse this request; empty if it would not."""
        request = self.open(body)
        history = read_history(request.items, self.read)
        mended = mend(kept(history), self.grammar)
        faults = mended.faults + self.format_faults(request, history)
        if any(row.joined and row.message.results for row in mended.rows):
            faults.append("the results of one reply are spread over several messages")
        return faults


def plain(item: Json) -> Json:
    return item if isinstance(item, dict) else snapshot(item)


def text_of(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"`{name}` is not a string")
    return value


def attribute(value: Any, *path: str) -> Any:
    """A nested field of a dict or an SDK object, or `None`."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value


def count_at(value: Any, *path: str) -> int:
    found = attribute(value, *path)
    return found if type(found) is int and found > 0 else 0


def result_of(
    call_id: str, content: Sequence[Part], *, error: object = None, name: str = ""
) -> Result:
    text = "\n".join(part.text for part in content if not isinstance(part, Media))
    attached = tuple(part for part in content if isinstance(part, Media))
    return Result(call_id, text, None if error is None else bool(error), attached, name)


def opaque(block: Json, *, essential: bool = False) -> Opaque:
    """A block that we do not know. Long strings without a space are taken to be encrypted."""
    tokens = sum(
        len(text) // SEALED_CHARS_PER_TOKEN
        if len(text) > 400 and " " not in text
        else estimate(text)
        for text in strings(block)
    )
    stable = {key: block[key] for key in sorted(block) if key not in CACHE_MARKS}
    return Opaque(str(block.get("type")), to_json(stable), 8 + tokens, essential)


def blocks_of(content: object, kind: str = "text") -> list[Json]:
    """Content as a list of blocks, whether it was one, a string or nothing."""
    if isinstance(content, list):
        return content
    return [{"type": kind, "text": text_of(content, "content")}] if content else []


def text_block(text: str, like: Json | None = None, kind: str = "text") -> Json:
    """A text block to stand where `like` stood, keeping its cache mark."""
    if like is not None and like.get("type") == kind:
        return {**like, "text": text}
    marks = {key: value for key, value in (like or {}).items() if key in CACHE_MARKS}
    return {"type": kind, "text": text, **marks}


def edited_blocks(blocks: Sequence[Json], edits: Edits, kind: str = "text") -> list[Json]:
    """Content blocks after the edits, where each block is one part."""
    return [
        text_block(edits[number] or "", block, kind) if number in edits else block
        for number, block in enumerate(blocks)
        if edits.get(number, "") is not None
    ]


def joined_content(items: Sequence[Json], kind: str = "text") -> Json:
    """Messages as one, in the formats whose content is a string or a list of blocks."""
    blocks = [block for item in items for block in blocks_of(item["content"], kind)]
    return {**items[-1], "content": blocks}
