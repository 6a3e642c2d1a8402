"""Gemini replies."""

from backfold.core.messages import Json
from backfold.core.recall_tool import NAME
from backfold.proxy.dialects.base import Dialect
from backfold.wire.base import attribute
from backfold.wire.gemini import field as setting

_COUNTED = "generateContentRequest"
_STATUSES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 504: "DEADLINE_EXCEEDED"}


class Gemini(Dialect):
    def __init__(self) -> None:
        super().__init__()
        self._signature: Json = {}
        self._spoke_in: int | None = None

    def next_round(self) -> None:
        super().next_round()
        self._signature = {}

    def opened(self, body: Json, model: str) -> Json:
        return {**body.get(_COUNTED, body), "model": model}

    def closed(self, body: Json, request: Json) -> Json:
        given = body.get(_COUNTED, body)
        request = {**request, "model": given.get("model")}
        if "model" not in given:
            del request["model"]
        return {**body, _COUNTED: request} if _COUNTED in body else request

    def leaves_choice(self, request: Json) -> bool:
        calling = setting(setting(request, "toolConfig"), "functionCallingConfig")
        forced = str(setting(calling, "mode")).upper() == "ANY"
        several = setting(setting(request, "generationConfig"), "candidateCount") not in (None, 1)
        return not (forced or several or setting(calling, "allowedFunctionNames"))

    def without_choice(self, request: Json) -> Json:
        key = "tool_config" if "tool_config" in request else "toolConfig"
        return {**request, key: {"functionCallingConfig": {"mode": "NONE"}}}

    def error(self, status: int, message: str, *, overflow: bool = False) -> Json:
        name = _STATUSES.get(status, "INVALID_ARGUMENT" if status < 500 else "UNAVAILABLE")
        return {"error": {"code": status, "message": message, "status": name}}

    def totals(self, events: list[Json]) -> Json:
        return next((event for event in reversed(events) if "usageMetadata" in event), {})

    def ends(self, event: Json) -> bool:
        return bool(_candidate(event).get("finishReason"))

    def unended(self, event: Json) -> Json | None:
        candidate = {k: v for k, v in _candidate(event).items() if not k.startswith("finish")}
        return {**event, "candidates": [candidate]} if any(map(_speaks, _parts(event))) else None

    def shown(self, event: Json) -> Json | None:
        parts = []
        for part in _parts(event):
            if attribute(part, "functionCall", "name") == NAME:
                self.hidden.add(0)
                # The first call bears the signature, and the API demands it back on the first.
                self._signature |= {k: v for k, v in part.items() if k == "thoughtSignature"}
                continue
            if "functionCall" in part and self._signature:
                part, self._signature = {**self._signature, **part}, {}
            elif _speaks(part):
                gap = "" if self._spoke_in in (None, self.round) else "\n\n"
                part, self._spoke_in = {**part, "text": gap + part["text"]}, self.round
            parts.append(part)
        if parts == _parts(event):
            return event
        if not parts and not self.ends(event):
            return None
        content = {**_candidate(event)["content"], "parts": parts}
        return {**event, "candidates": [{**_candidate(event), "content": content}]}

    def assembled(self, events: list[Json]) -> list[Json]:
        parts: list[Json] = []
        for part in (part for event in events for part in _parts(event)):
            last = parts[-1] if parts else {}
            goes_on = "text" in part and "text" in last and "thoughtSignature" not in last
            if goes_on and part.get("thought") == last.get("thought"):
                parts[-1] = {**part, "text": last["text"] + part["text"]}
            elif part != {"text": ""}:
                parts.append(part)
        return [{"role": "model", "parts": parts}]

    def items(self, reply: Json) -> list[Json]:
        return [{"role": "model", "parts": _parts(reply)}]

    def without_recall(self, reply: Json) -> Json:
        return Gemini().shown(reply) or reply


def _candidate(reply: Json) -> Json:
    candidates: list[Json] = reply.get("candidates") or [{}]
    return candidates[0]


def _parts(reply: Json) -> list[Json]:
    return attribute(_candidate(reply), "content", "parts") or []


def _speaks(part: Json) -> bool:
    return bool(part.get("text")) and not part.get("thought")
