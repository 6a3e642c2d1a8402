"""LangChain's messages as Chat Completions items, one for one, and the way back."""

import json
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    merge_message_runs,
)

from backfold.adapters.common import chat_call, chat_media
from backfold.core.messages import Call, Json, Message
from backfold.core.rows import Row
from backfold.wire.base import ESSENTIAL_BLOCKS, attribute, text_block

_ROLES = {"system": "system", "developer": "system", "assistant": "assistant", "ai": "assistant"}
_REASONING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_CALLS = ("tool_use", "tool_call", "invalid_tool_call", "function_call", "custom_tool_call")
"""Blocks that repeat what `tool_calls` holds."""
_MEDIA = ("image", "image_url", "input_image", "audio", "video", "file", "input_file", "media")
_SOURCES = ("url", "base64", "data", "file_data", "file_id", "file_uri", "id")
_SEALS = ("signature", "data", "encrypted_content")
_TO_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


def as_item(message: BaseMessage) -> Json:
    content: Any = message.content
    if not isinstance(content, str):
        content = [_block(block) for block in _blocks(message) if _is_part(block)]
    if isinstance(message, ToolMessage):
        failed = {"is_error": True} if message.status == "error" else {}
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": content, **failed}
    if not isinstance(message, AIMessage):
        role = "system" if isinstance(message, SystemMessage) else getattr(message, "role", "")
        return {"role": _ROLES.get(role, "user"), "content": content}
    item: Json = {"role": "assistant", "content": content}
    calls = [chat_call(c["id"], c["name"], _TO_JSON(c["args"])) for c in message.tool_calls]
    calls += (
        chat_call(c["id"], c["name"] or "", c["args"] or "") for c in message.invalid_tool_calls
    )
    if calls:
        item["tool_calls"] = calls
    if thoughts := [_thought(b) for b in _blocks(message) if b.get("type") in _REASONING]:
        item["thinking_blocks"] = thoughts
    elif isinstance(thought := message.additional_kwargs.get("reasoning_content"), str):
        item["reasoning_content"] = thought
    return item


def restored(rows: Sequence[Row], history: Sequence[AnyMessage]) -> list[AnyMessage]:
    """The messages for mended rows. Those that are untouched are the framework's own."""
    messages: list[Any] = []
    for row in rows:
        if row.index is None:
            message = _written(row.message)
        else:
            message = history[row.index]
            if row.original is not None:
                message = _rewritten(message, row)
        if row.joined:
            messages[-1:] = merge_message_runs([messages[-1], message], chunk_separator="\n\n")
        else:
            messages.append(message)
    return messages


def _blocks(message: BaseMessage) -> list[Json]:
    content = message.content
    listed = ([content] if content else []) if isinstance(content, str) else content
    return [text_block(block) if isinstance(block, str) else block for block in listed]


def _is_part(block: Json) -> bool:
    return block.get("type") not in _REASONING + _CALLS


def _block(block: Json) -> Json:
    kind = str(block.get("type"))
    if kind.endswith("text") and isinstance(block.get("text"), str):
        return text_block(block["text"])
    if kind in _MEDIA or (kind == "document" and attribute(block, "source", "type") != "text"):
        inner = block.get("source") or block.get("image_url") or block.get("file") or block
        found = (inner[key] for key in _SOURCES if inner.get(key))
        source = inner if isinstance(inner, str) else next(found, "")
        encoded = b64encode(source).decode() if isinstance(source, bytes) else str(source)
        return chat_media(block.get("mime_type") or kind, encoded)
    # Renamed, or a provider's own block would pass for a sign of the wrong format.
    name = kind if kind in ESSENTIAL_BLOCKS else f"langchain.{kind}"
    return {**json.loads(_TO_JSON(block)), "type": name}


def _thought(block: Json) -> Json:
    holders = (block, block.get("extras") or {})
    seal = next((holder[key] for holder in holders for key in _SEALS if holder.get(key)), "")
    text = block.get("thinking") or block.get("reasoning") or block.get(block["type"]) or ""
    return {"thinking": str(text), "signature": str(seal)}


def _written(message: Message) -> AnyMessage:
    if message.results:
        result = message.results[0]
        return ToolMessage(result.text, tool_call_id=result.call_id, name=result.name)
    if message.role == "user":
        return HumanMessage(message.text)
    return SystemMessage(message.text) if message.role == "system" else AIMessage(message.text)


def _rewritten(message: AnyMessage, row: Row) -> AnyMessage:
    if isinstance(message, ToolMessage):
        result = row.message.results[0]
        content = {"content": result.text} if 0 in row.edits else {}
        return message.model_copy(update={"tool_call_id": result.call_id, **content})
    numbers = iter(range(len(row.source.parts)))
    calls = _changed_calls(row)
    blocks = []
    for block in _blocks(message):
        if _is_part(block):
            if (text := row.edits.get(number := next(numbers), "")) is not None:
                blocks.append(text_block(text, block) if number in row.edits else block)
        elif block.get("type") in _CALLS:
            blocks += _with_call(block, calls)
        elif not row.stripped:
            blocks.append(block)
    update: Json = {"content": row.message.text if isinstance(message.content, str) else blocks}
    if isinstance(message, AIMessage):
        extras = {k: v for k, v in message.additional_kwargs.items() if k != "tool_calls"}
        if row.stripped:
            extras = {key: value for key, value in extras.items() if key != "thinking_blocks"}
            extras |= {"reasoning_content": ""} if "reasoning_content" in extras else {}
        if calls:
            update["invalid_tool_calls"] = []
            update["tool_calls"] = [
                {"type": "tool_call", "id": call.id, "name": call.name, "args": call.arguments}
                for call in row.message.calls
            ]
        update["additional_kwargs"] = extras
    return message.model_copy(update=update)


def _changed_calls(row: Row) -> dict[str, Call | None]:
    """What stands in place of each call that the row changes, by its old id."""
    return {
        part.id: None
        if (text := row.edits.get(number, part.text)) is None
        else Call(row.new_ids.get(number, part.id), part.name, text)
        for number, part in enumerate(row.source.parts)
        if isinstance(part, Call) and (number in row.edits or number in row.new_ids)
    }


def _with_call(block: Json, calls: dict[str, Call | None]) -> list[Json]:
    key = "call_id" if "call_id" in block else "id"
    if block.get(key) not in calls:
        return [block]
    if (call := calls[block[key]]) is None:
        return []
    forms = {"input": call.arguments, "args": call.arguments, "arguments": call.text}
    return [{**block, key: call.id, **{name: forms[name] for name in forms.keys() & block.keys()}}]
