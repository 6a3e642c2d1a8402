"""LangChain messages, as a list or in an agent's state, with Deep Agents' summary if it has one."""

from collections.abc import Hashable, Mapping
from typing import Any

from backfold.core.messages import Json
from backfold.transcripts import content
from backfold.transcripts.branches import Rewritten
from backfold.transcripts.files import Source
from backfold.transcripts.recorder import Recorder, ToolCall, summary, usage_of
from backfold.wire.base import attribute, count_at

NAME = "LangChain"
EVENT = "_summarization_event"
_TYPES = {
    **dict.fromkeys(("human", "HumanMessage", "user"), "user"),
    **dict.fromkeys(("ai", "AIMessage", "AIMessageChunk", "assistant"), "assistant"),
    **dict.fromkeys(("tool", "ToolMessage"), "tool"),
    **dict.fromkeys(("system", "SystemMessage"), "system"),
    **dict.fromkeys(("remove", "RemoveMessage"), "remove"),
}
_REASON = "its count of the request or of the messages reached the trigger, or the model asked"


def recognises(source: Source) -> bool:
    listed = _state(source).get("messages")
    return isinstance(listed, list) and any(
        attribute(each, "lc") == 1 or attribute(each, "type") in ("human", "ai")
        for each in listed[:10]
    )


def record(source: Source, log: Recorder) -> None:
    state, messages = _state(source), Rewritten()
    for number, message in enumerate(map(fields, state["messages"])):
        messages.put(message.get("id") or number, message)
    if state.get(EVENT):
        source.notes.append(
            "A saved state has only the newest summary, and not its time, so it is shown at the "
            "end. The checkpoint database has them all."
        )
    play(log, messages, {len(messages.history): state[EVENT]} if state.get(EVENT) else {})


def fields(message: Any) -> Json:
    """One message from any of the ways to save or to write it, with a `role`."""
    if not isinstance(message, dict):
        role, text = ("user", message) if isinstance(message, str) else message
        return {"role": _TYPES.get(role, "user"), "content": text}
    kind = message["id"][-1] if "lc" in message else message.get("role") or message["type"]
    return {
        **(message.get("kwargs") or message.get("data") or message),
        "role": _TYPES.get(kind, "user"),
    }


def play(log: Recorder, messages: Rewritten, events: Mapping[int, Json]) -> None:
    """`events` are Deep Agents' summaries, by how many messages there were at the time."""
    keys: list[Hashable] = []

    def add(key: Hashable, message: Json) -> None:
        _add(log, key, message)
        keys.append(key)
        if event := events.get(len(keys)):
            log.agent = "Deep Agents"
            tail = sorted(log.positions(keys[count_at(event, "cutoff_index") :]))
            log.cut([summary(fields(event["summary_message"])["content"]), *tail], _REASON)

    messages.play(log, add, "middleware removed messages from the agent's state")


def _state(source: Source) -> Json:
    state = source.first.get("values", source.first)
    is_state = isinstance(state, dict) and "messages" in state and len(source.records) == 1
    return state if is_state else {"messages": source.records}


def _add(log: Recorder, key: Hashable, message: Json) -> None:
    role, given = message["role"], message.get("content")
    if role == "tool":
        log.result(message["tool_call_id"], given, message.get("status") == "error", key)
    elif role == "assistant":
        log.model = attribute(message, "response_metadata", "model_name") or log.model
        asked = [*(message.get("tool_calls") or ()), *(message.get("invalid_tool_calls") or ())]
        thinking = attribute(message, "additional_kwargs", "reasoning_content")
        counts, cached = message.get("usage_metadata"), "input_token_details.cache_read"
        log.reply(
            given,
            [_call(call) for call in asked],
            thinking=thinking or content.thinking(given),
            usage=usage_of(counts, ["input_tokens"], "output_tokens", cached),
            key=key,
        )
    elif role != "remove":
        log.say(role, given, key)


def _call(call: Json) -> ToolCall:
    inner = call.get("function", call)
    return ToolCall(call["id"], inner.get("name") or "", inner.get("args", inner.get("arguments")))
