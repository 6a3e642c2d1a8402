"""What the proxy must know about one format's replies.

A model that calls the recall tool replies in several rounds, and the client must see one reply.
So an instance lasts for one exchange, and numbers the blocks that it shows across the rounds.
Events come from the upstream unchecked: where one is nonsense, a method may simply raise.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

from backfold.core.messages import Json
from backfold.wire.base import attribute

NONSENSE = (AttributeError, LookupError, TypeError, ValueError)


class Dialect(ABC):
    named_events: ClassVar[bool] = False

    def __init__(self) -> None:
        self.round = 0
        self.hidden: set[int] = set()
        """Which blocks of this round are recall calls."""
        self._offset = self._shown = 0

    @property
    def weaving(self) -> bool:
        """Whether the client's reply differs from the model's by now."""
        return bool(self.round or self.hidden)

    def next_round(self) -> None:
        self.round, self.hidden, self._offset = self.round + 1, set(), self._shown

    def _place(self, index: int, *, hide: bool = False) -> int | None:
        """The number under which the client sees a block of this round, if it does."""
        if hide:
            self.hidden.add(index)
        if index in self.hidden:
            return None
        place = self._offset + index - sum(hidden < index for hidden in self.hidden)
        self._shown = max(self._shown, place + 1)
        return place

    def opened(self, body: Json, model: str) -> Json:
        """The request in a client's body, as the wire format takes it."""
        return body

    def closed(self, body: Json, request: Json) -> Json:
        """The body to send for a changed request."""
        return request

    def leaves_choice(self, request: Json) -> bool:
        """Whether the model may pick any tool, in a single reply that passes through us."""
        return request.get("tool_choice") in (None, "auto", "none")

    def without_choice(self, request: Json) -> Json:
        return {**request, "tool_choice": "none"}

    def error(self, status: int, message: str, *, overflow: bool = False) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        code = "context_length_exceeded" if overflow else None
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def error_event(self, error: Json) -> Json:
        """An error body as the event that ends a stream."""
        return error

    def failure(self, data: Json) -> object:
        """The error in a reply or an event that came under HTTP 200."""
        return data.get("error")

    def totals(self, events: list[Json]) -> Json:
        """An object that holds the stream's usage as a whole reply would."""
        return next((event for event in reversed(events) if attribute(event, "usage")), {})

    def opens(self, event: Json) -> bool:
        """Whether the event says nothing yet, so that an error may still follow unseen."""
        return False

    @abstractmethod
    def ends(self, event: Json) -> bool:
        """Whether the event is the first of those that close a reply."""

    def unended(self, event: Json) -> Json | None:
        """What a closing event says besides, for when another round follows."""
        return None

    @abstractmethod
    def shown(self, event: Json) -> Json | None:
        """The event as the client sees it: the same object if nothing changes."""

    @abstractmethod
    def assembled(self, events: list[Json]) -> list[Json]:
        """A streamed reply, as the history items that a client makes of it."""

    @abstractmethod
    def items(self, reply: Json) -> list[Json]:
        """A whole reply as history items."""

    @abstractmethod
    def without_recall(self, reply: Json) -> Json: ...
