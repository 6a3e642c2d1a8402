"""History: what happened, as a hash chain.

A message's id hashes its parent's id and its content, as in git. A branch, a retry or an edit
to the past is just another chain, so callers need no session id.

Callers resend everything at each step. A `Chain` keeps a copy of what they sent last, and
comparing with that copy is all the work that old messages cost.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from hashlib import blake2b
from itertools import compress, count, islice
from operator import ne
from typing import Any, TypeAlias, overload

from backfold.core.errors import FormatError, LimitError
from backfold.core.limits import MAX_DEPTH
from backfold.core.messages import Call, Json, Message, Result, Text, to_bytes

Reader: TypeAlias = Callable[[Json], Message]

_CANONICAL = json.JSONEncoder(sort_keys=True)


class Settled(dict[str, Any]):
    """An item that its maker will never change, and which thus needs no copy to compare with."""


def snapshot(value: Any, depth: int = 0) -> Any:
    """A copy in plain JSON types that shares only strings and numbers with `value`."""
    if depth > MAX_DEPTH:
        raise LimitError(f"A message is nested over {MAX_DEPTH} levels deep. Flatten it.")
    if isinstance(value, dict):
        return {k: v if type(v) is str else snapshot(v, depth + 1) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [snapshot(element, depth + 1) for element in value]
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "model_dump"):  # Loops commonly append the SDK's reply object as it is.
        return snapshot(value.model_dump(mode="json", by_alias=True, exclude_none=True), depth)
    raise FormatError(f"The request holds a {type(value).__name__}. Convert it to JSON values.")


def message_id(parent: str, message: Message) -> str:
    """Hash what was said, and not what clients vary: cache marks, JSON layout, reasoning."""
    fields = [parent, message.role]
    parts = message.parts
    if message.role == "system":  # Clients add a reminder to the newest one, for one request only.
        parts = (*parts[:1], *(part for part in parts[1:] if not isinstance(part, Text)))
    for part in parts:
        if isinstance(part, Call):
            fields += ("call", part.id, part.name, _CANONICAL.encode(part.arguments))
        elif isinstance(part, Result):
            fields += ("error" if part.error else "result", part.call_id, part.text)
            fields += (media.text for media in part.media)
        else:
            fields += ("text" if isinstance(part, Text) else part.kind, part.text)
    framed = "".join([f"{len(field)}:{field}" for field in fields])
    return blake2b(to_bytes(framed), digest_size=16).hexdigest()


class Chain:
    """One line of history. It only grows, so every `History` taken from it stays true."""

    def __init__(self, messages: Sequence[Message] = (), copies: Sequence[Json] = ()) -> None:
        self.messages = list(messages)
        self.chars = sum(message.chars for message in messages)
        self.memo: dict[str, Any] = {}
        """Work on this chain that the next step can reuse, by name. If it has a `length`, it
        depends on only that many messages, and a fork may take it over."""
        self._copies = list(copies)

    def may_agree_past(self, items: Sequence[Json], position: int) -> bool:
        """A quick test that rules out most chains before `agreement` is worth calling."""
        reach = min(len(items), len(self._copies))
        return position < reach and items[position] == self._copies[position]

    def agreement(self, items: Sequence[Json], start: int = 0) -> int:
        """The first position from `start` at which `items` is not exactly what was sent before."""
        copies, reach = self._copies, min(len(items), len(self._copies))
        if not start and reach == len(copies):
            # They nearly always agree. Comparing whole lists, unsliced, is the quickest proof.
            copies += items[reach:]
            try:
                if copies == items:
                    return reach
            finally:
                del copies[reach:]
        differences = map(ne, items[start:reach], copies[start:reach])
        return next(compress(count(start), differences), reach)

    def follow(self, items: Sequence[Json], read: Reader, agreed: int = 0) -> "History":
        """The history of `items`: on this chain if they continue it, else on a fork of it."""
        chain, position = self, agreed
        while position < len(items):
            item = items[position]
            message = _read(copy := snapshot(item), position, read)
            if type(item) is Settled:
                copy = item
            elif copy != item:  # An SDK's object, or a tuple, equals only its own kind.
                copy = deepcopy(item)
            message.id = message_id(chain.messages[position - 1].id if position else "", message)
            if position < len(chain.messages):
                if _stands_for(chain.messages[position], message):
                    chain._copies[position] = copy
                    position = chain.agreement(items, position + 1)
                    continue
                chain = chain._fork(position)
            chain.messages.append(message)
            chain._copies.append(copy)
            chain.chars += message.chars
            position += 1
        return History(chain, len(items))

    def _fork(self, position: int) -> "Chain":
        """A client that rewrites its newest messages has moved on, and its memos move with it."""
        fork = Chain(self.messages[:position], self._copies[:position])
        for name, work in self.memo.copy().items():
            if getattr(work, "length", position + 1) <= position:
                fork.memo[name] = self.memo.pop(name, work)
        return fork


def _stands_for(known: Message, message: Message) -> bool:
    if (known.id, known.reasoning, known.flaw) != (message.id, message.reasoning, message.flaw):
        return False
    return message.role != "system" or known.parts[: len(message.parts)] == message.parts


def _read(item: Json, position: int, read: Reader) -> Message:
    try:
        message = read(item)
    except FormatError as error:
        raise FormatError(f"Message {position + 1} of the conversation: {error}") from None
    message.item = item
    return message


class History(Sequence[Message]):
    """The messages of one request, oldest first. The leading system text is not among them."""

    __slots__ = ("_length", "chain")

    def __init__(self, chain: Chain, length: int) -> None:
        self.chain = chain
        self._length = length

    @property
    def head(self) -> str:
        """The id of the newest message, which names the whole history."""
        return self[-1].id if self._length else ""

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Message]:
        return islice(self.chain.messages, self._length)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | list[Message]:
        messages = self.chain.messages
        if isinstance(index, slice):
            start, stop, step = index.indices(self._length)
            return messages[start:stop] if step == 1 else messages[: self._length][index]
        return messages[range(self._length)[index]]


def read_history(items: Sequence[Json], read: Reader) -> History:
    """The history of `items`, with nothing remembered."""
    return Chain().follow(items, read)
