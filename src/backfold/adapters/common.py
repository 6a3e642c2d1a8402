"""What the adapters share. They convert and call the step; all decisions are the engine's."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import is_
from typing import Any, Generic, TypeVar

from backfold.core.errors import SettingsError, needs_extra
from backfold.core.messages import Json
from backfold.core.overflow import classify_error

T = TypeVar("T")

CALL_AGAIN = "The run was interrupted after this call. Make the same call again."


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Wraps the imports of a framework."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            needs_extra(f"This adapter imports {error.name}, so it", extra)
        ) from error


class Converted(Generic[T]):
    """What `convert` makes of a framework's objects, each kept for as long as its object lives.

    `content` picks out the fields that callers are known to reassign.
    """

    def __init__(self, convert: Callable[[Any], T], content: Callable[[Any], object]) -> None:
        self._convert, self._content = convert, content
        self._known: dict[int, tuple[object, T, object]] = {}
        self._last: tuple[list[Any], list[object], list[T]] = ([], [], [])

    def __call__(self, values: list[Any]) -> list[T]:
        contents = list(map(self._content, values))
        earlier, earlier_contents, converted = self._last
        # As a rule this list continues the last one, which two comparisons in C can tell.
        done = len(earlier)
        if not (all(map(is_, values, earlier)) and contents[:done] == earlier_contents):
            done = 0
        converted = converted[:done]
        for value, content in zip(values[done:], contents[done:], strict=True):
            known = self._known.get(id(value))
            converted.append(known[1] if known and known[0] == content else self._add(value))
        self._last = (values[:], contents, converted)
        return converted[:]

    def _add(self, value: Any) -> T:
        converted, key, known = self._convert(value), id(value), self._known
        watch = weakref.ref(value, lambda _: known.pop(key, None))
        known[key] = (self._content(value), converted, watch)
        return converted


def refusal(error: Exception, overflow: type[Exception]) -> object:
    """What to hand to `recover`: the framework may know an overflow that its wording hides."""
    hidden = isinstance(error, overflow) and classify_error(error).kind == "other"
    return "context window exceeded" if hidden else error


def conflict(what: str) -> SettingsError:
    return SettingsError(
        f"{what} and Backfold would both manage this agent's context. Remove one of them."
    )


def chat_tool(name: str, description: object, parameters: object) -> Json:
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def chat_call(call_id: str | None, name: str, arguments: str) -> Json:
    return {"id": call_id, "function": {"name": name, "arguments": arguments}}


def chat_media(kind: str, source: str) -> Json:
    """`kind` is a media type or a block's type, and `source` a URL, a file id or base64."""
    if "image" in kind:
        return {"type": "image_url", "image_url": source}
    if "audio" in kind or "video" in kind:
        return {"type": "input_audio", "input_audio": {"data": source}}
    return {"type": "file", "file": {"file_data": source}}
