"""Anthropic Messages replies."""

from collections import defaultdict

from backfold.core.messages import Call, Json
from backfold.core.recall_tool import NAME
from backfold.proxy.dialects.base import Dialect
from backfold.wire.base import attribute

_ERRORS = {401: "authentication_error", 403: "permission_error", 413: "request_too_large"}


class Anthropic(Dialect):
    named_events = True

    def leaves_choice(self, request: Json) -> bool:
        return attribute(request, "tool_choice", "type") in (None, "auto", "none")

    def without_choice(self, request: Json) -> Json:
        return {**request, "tool_choice": {"type": "none"}}

    def error(self, status: int, message: str, *, overflow: bool = False) -> Json:
        kind = _ERRORS.get(status, "invalid_request_error" if status < 500 else "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def error_event(self, error: Json) -> Json:
        return {**error, "type": "error"}

    def totals(self, events: list[Json]) -> Json:
        """The closing counts are cumulative, and may leave out what has not changed."""
        usage: Json = {}
        for event in events[:4] + events[-4:]:
            given = event.get("message", event).get("usage") or {}
            usage.update({key: count for key, count in given.items() if count})
        return {"usage": usage}

    def opens(self, event: Json) -> bool:
        return event.get("type") in ("message_start", "ping")

    def ends(self, event: Json) -> bool:
        return event.get("type") in ("message_delta", "message_stop")

    def shown(self, event: Json) -> Json | None:
        if "index" not in event:
            return None if self.round and event.get("type") == "message_start" else event
        place = self._place(event["index"], hide=_is_recall(event.get("content_block") or {}))
        if place == event["index"]:
            return event
        return None if place is None else {**event, "index": place}

    def assembled(self, events: list[Json]) -> list[Json]:
        blocks: dict[int, Json] = {}
        pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        for event in events:
            if event.get("type") == "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            elif event.get("type") == "content_block_delta":
                block = blocks[event["index"]]
                for key, value in event["delta"].items():
                    if key == "citation":
                        block["citations"] = [*(block.get("citations") or ()), value]
                    elif key != "type" and isinstance(value, str):
                        pieces[event["index"], key].append(value)
        for (index, key), texts in pieces.items():
            if key != "partial_json":
                blocks[index][key] = (blocks[index].get(key) or "") + "".join(texts)
            elif any(texts):
                blocks[index]["input"] = Call("", "", "".join(texts)).arguments
        return self.items({"content": list(blocks.values())})

    def items(self, reply: Json) -> list[Json]:
        return [{"role": "assistant", "content": reply["content"]}]

    def without_recall(self, reply: Json) -> Json:
        return {**reply, "content": [block for block in reply["content"] if not _is_recall(block)]}


def _is_recall(block: Json) -> bool:
    return block.get("type") == "tool_use" and block.get("name") == NAME
