"""Chat Completions replies."""

from backfold.core.messages import Json
from backfold.core.recall_tool import NAME
from backfold.proxy.dialects.base import Dialect
from backfold.wire.base import attribute

_TEXTS = ("content", "reasoning_content", "reasoning")
_SIGNED = ("reasoning_details", "thinking_blocks")
_PIECEWISE = ("text", "summary", "thinking", "arguments", "input")


class _Calls:
    """Tells streamed calls apart. Some servers give them all one index, or none."""

    def __init__(self) -> None:
        self._open: dict[object, tuple[object, int]] = {}
        self._next = 0

    def number(self, piece: Json) -> int:
        index, id = piece.get("index"), piece.get("id")
        if index not in self._open or (id and _name(piece) and id != self._open[index][0]):
            number = max(self._next, index or 0)
            self._open[index], self._next = (id, number), number + 1
        return self._open[index][1]


class Chat(Dialect):
    def __init__(self) -> None:
        super().__init__()
        self._calls = _Calls()
        self._id: object = None
        self._spoke_in: int | None = None

    def next_round(self) -> None:
        super().next_round()
        self._calls = _Calls()

    def leaves_choice(self, request: Json) -> bool:
        return super().leaves_choice(request) and request.get("n") in (None, 1)

    def opens(self, event: Json) -> bool:
        said = (value for key, value in _delta(event).items() if key != "role")
        return not (any(said) or self.ends(event))

    def ends(self, event: Json) -> bool:
        return bool(_choice(event).get("finish_reason"))

    def unended(self, event: Json) -> Json | None:
        if not _delta(event).get("content"):
            return None
        return {**event, "choices": [{**_choice(event), "finish_reason": None}], "usage": None}

    def shown(self, event: Json) -> Json | None:
        delta, calls = _delta(event), []
        for piece in delta.get("tool_calls") or ():
            place = self._place(self._calls.number(piece), hide=_name(piece) == NAME)
            calls += [] if place is None else [{**piece, "index": place}]
        if text := delta.get("content"):
            text = text if self._spoke_in in (None, self.round) else f"\n\n{text}"
            self._spoke_in = self.round
        self._id = self._id or event.get("id")
        if not self.weaving or not event.get("choices"):
            return {**event, "id": self._id} if self.round else event
        # SDKs join the strings of all deltas, the role's too.
        delta = {
            **delta,
            "content": text,
            "tool_calls": calls,
            **({"role": ""} if self.round else {}),
        }
        delta = {key: value for key, value in delta.items() if value}
        if not delta and not self.ends(event):
            return None
        return {**event, "id": self._id, "choices": [{**_choice(event), "delta": delta}]}

    def assembled(self, events: list[Json]) -> list[Json]:
        deltas = [_delta(event) for event in events]
        message: Json = {key: "".join(d.get(key) or "" for d in deltas) for key in _TEXTS}
        calls, numbers = dict[int, Json](), _Calls()
        for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or ()):
            _grow(calls.setdefault(numbers.number(piece), {"type": "function"}), piece)
        message["tool_calls"] = [_without(call, "index") for call in calls.values()]
        for key in _SIGNED:
            blocks: dict[object, Json] = {}
            for piece in (piece for delta in deltas for piece in delta.get(key) or ()):
                _grow(blocks.setdefault((piece.get("index"), piece.get("type")), {}), piece)
            message[key] = list(blocks.values())
        return [_said(message)]

    def items(self, reply: Json) -> list[Json]:
        return [_said(_choice(reply)["message"])]

    def without_recall(self, reply: Json) -> Json:
        message = _choice(reply)["message"]
        calls = [call for call in message.get("tool_calls") or () if _name(call) != NAME]
        message = {**message, "tool_calls": calls} if calls else _without(message, "tool_calls")
        return {**reply, "choices": [{**_choice(reply), "message": message}]}


def _choice(reply: Json) -> Json:
    choices: list[Json] = reply.get("choices") or [{}]
    return choices[0]


def _delta(event: Json) -> Json:
    return _choice(event).get("delta") or {}


def _name(call: Json) -> object:
    return attribute(call, "function", "name")


def _without(holder: Json, unwanted: str) -> Json:
    return {key: value for key, value in holder.items() if key != unwanted}


def _said(message: Json) -> Json:
    """Only what servers take back: some refuse the empty fields of their own replies."""
    filled = {key: value for key, value in message.items() if value}
    return {"role": "assistant", "content": None, **filled}


def _grow(whole: Json, piece: Json) -> None:
    for key, value in piece.items():
        if isinstance(value, dict):
            _grow(whole.setdefault(key, {}), value)
        elif key in _PIECEWISE:
            whole[key] = whole.get(key, "") + (value or "")
        elif value or value == 0:
            whole[key] = value
