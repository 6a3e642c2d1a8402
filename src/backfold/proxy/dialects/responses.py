"""Responses replies."""

from backfold.core.messages import Json
from backfold.core.recall_tool import NAME
from backfold.proxy.dialects.base import Dialect
from backfold.wire.base import attribute

_OPENING = ("response.created", "response.queued", "response.in_progress")
_ADDED, _DONE = "response.output_item.added", "response.output_item.done"


class Responses(Dialect):
    named_events = True

    def __init__(self) -> None:
        super().__init__()
        self._output: list[Json] = []
        """The finished items that the client has seen, in all rounds."""
        self._added = self._sequence = 0
        self._id: object = None

    def next_round(self) -> None:
        super().next_round()
        self._added = 0

    def leaves_choice(self, request: Json) -> bool:
        return super().leaves_choice(request) and not request.get("background")

    def error_event(self, error: Json) -> Json:
        """The SDK raises on `error`; Codex and Pi read `response.error`."""
        failed = {"object": "response", "status": "failed", "output": [], "error": error["error"]}
        event = {"type": "response.failed", "response": failed, "sequence_number": self._sequence}
        return {**event, "error": error["error"]}

    def failure(self, data: Json) -> object:
        if data.get("type") == "error":
            return data
        return data.get("error") or attribute(data, "response", "error")

    def totals(self, events: list[Json]) -> Json:
        return next((event["response"] for event in reversed(events) if "response" in event), {})

    def opens(self, event: Json) -> bool:
        """Servers add events of their own, on rate limits for instance, before any output."""
        kind = str(event.get("type"))
        return kind in _OPENING or not kind.startswith("response.")

    def ends(self, event: Json) -> bool:
        return event.get("type") in ("response.completed", "response.incomplete")

    def shown(self, event: Json) -> Json | None:
        kind, changes = event.get("type"), dict[str, object]()
        if "response" in event:
            if self.round and kind in _OPENING:
                return None
            response = self.without_recall(event["response"])
            self._id = self._id or response.get("id")
            if self.weaving:  # The SDK refuses a stream whose id changes.
                response = {**response, "id": self._id, "output": list(self._output)}
            changes = {} if response == event["response"] else {"response": response}
        elif "output_index" in event or "item" in event or "item_id" in event:
            self._added += kind == _ADDED
            index = event.get("output_index", self._added - 1)  # llama.cpp gives none.
            is_recall = _is_recall(event.get("item") or {})
            place = self._place(index, hide=is_recall)
            if is_recall or (place is None and "item" not in event):
                return None
            self._output += [event["item"]] if kind == _DONE else []
            changes = {"output_index": place} if self.weaving and "output_index" in event else {}
        if self.weaving:
            changes["sequence_number"] = self._sequence
        self._sequence += not self.ends(event)
        return {**event, **changes} if changes else event

    def assembled(self, events: list[Json]) -> list[Json]:
        return [event["item"] for event in events if event.get("type") == _DONE]

    def items(self, reply: Json) -> list[Json]:
        return list(reply["output"])

    def without_recall(self, reply: Json) -> Json:
        """A response also repeats the request's tools."""
        lists = (key for key in ("output", "tools") if reply.get(key))
        return reply | {key: [each for each in reply[key] if not _is_recall(each)] for key in lists}


def _is_recall(item: Json) -> bool:
    return item.get("name") == NAME and item.get("type") in ("function_call", "function")
