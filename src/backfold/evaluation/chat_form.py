"""Every transcript is measured in one form: Chat Completions, without reasoning.

That is what outside compactors take, and it makes sessions of different agents comparable.
"""

from collections.abc import Iterator, Sequence

from backfold.core.history import read_history
from backfold.core.messages import Call, Json, Media, Message, Part, Result
from backfold.transcripts import Transcript
from backfold.wire import wire_format

CHAT = wire_format("chat")
_REASONING = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")


def chat_form(transcript: Transcript) -> Json:
    """A body with `messages`, and with `tools` and `model` if there are any."""
    wire = wire_format(transcript.format)
    request = wire.open(transcript.body)
    history = read_history(request.items, wire.read)
    if wire is CHAT:
        items = request.leading + request.items
        messages = [{k: v for k, v in item.items() if k not in _REASONING} for item in items]
    else:
        messages = [{"role": "system", "content": wire.read(item).text} for item in request.system]
        for message in history:
            for item in _items(message):
                if wire.grammar.split_replies and _both_replies(messages[-1:], item):
                    item = _one_reply(messages.pop(), item)
                messages.append(item)
    tools = [tool if wire is CHAT else _chat_tool(tool) for tool in request.tools]
    body = {"messages": messages, "tools": tools, "model": request.model}
    return {key: value for key, value in body.items() if value}


def reply(text: str, *calls: Call) -> Json:
    item: Json = {"role": "assistant", "content": text or None}
    if calls:
        item["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.text}}
            for c in calls
        ]
    return item


def result(call_id: str, content: str | list[Json]) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def _items(message: Message) -> Iterator[Json]:
    for each in message.results:
        yield result(each.call_id, _content([each, *each.media]))
    rest = [part for part in message.parts if not isinstance(part, Call | Result)]
    if message.role == "assistant":
        text = "\n".join(part.text for part in rest if not isinstance(part, Media))
        if text or message.calls:
            yield reply(text, *message.calls)
    elif rest:
        yield {"role": "system" if message.role == "system" else "user", "content": _content(rest)}


def _content(parts: Sequence[Part]) -> str | list[Json]:
    if len(parts) == 1 and not isinstance(parts[0], Media):
        return parts[0].text
    return [_block(part) for part in parts]


def _block(part: Part) -> Json:
    if not isinstance(part, Media):
        return {"type": "text", "text": part.text}
    if part.kind != "image":
        return {"type": "file", "file": {"file_data": part.text}}
    url = part.text if ":" in part.text[:8] else f"data:image/png;base64,{part.text}"
    return {"type": "image_url", "image_url": {"url": url}}


def _both_replies(last: list[Json], item: Json) -> bool:
    return bool(last) and last[0]["role"] == item["role"] == "assistant"


def _one_reply(first: Json, second: Json) -> Json:
    merged = reply("\n".join(item["content"] for item in (first, second) if item["content"]))
    calls = first.get("tool_calls", []) + second.get("tool_calls", [])
    return {**merged, "tool_calls": calls} if calls else merged


def _chat_tool(tool: Json) -> Json:
    """Only its size matters, so its definition is wrapped as it stands."""
    return {"type": "function", "function": {"name": "tools", **tool}}
