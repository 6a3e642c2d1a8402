"""OpenAI Chat Completions, and the many servers that copy it."""

import re
from collections.abc import Sequence
from typing import Any

from backfold.core.mend import Grammar
from backfold.core.messages import (
    Call,
    Json,
    Message,
    Part,
    Reasoning,
    Role,
    Text,
    to_json,
)
from backfold.core.rows import Row
from backfold.core.tokens import Usage
from backfold.wire import media
from backfold.wire.base import (
    ESSENTIAL_BLOCKS,
    Wire,
    attribute,
    blocks_of,
    count_at,
    edited_blocks,
    joined_content,
    opaque,
    result_of,
    text_block,
    text_of,
)

# A legacy `function` message has no id to pair by, so it just stays with its reply.
_OTHER_ROLES: dict[str, Role] = {
    "user": "user",
    "system": "system",
    "developer": "system",
    "function": "tool",
}
_PLAIN_REASONING = ("reasoning_content", "reasoning")
_SIGNED_REASONING = ("reasoning_details", "thinking_blocks")


class Chat(Wire):
    name = "chat"
    title = "Chat Completions"
    grammar = Grammar(alternates=True, call_id=re.compile(r".+", re.DOTALL))
    leading_roles = ("system", "developer")
    output_keys = ("max_completion_tokens", "max_tokens")
    max_chars = 30_000_000  # Gateways to Anthropic speak this format too, and 32 MB is its limit.
    max_media = 100

    def _read(self, item: Json) -> Message:
        role = item["role"]
        parts = [_part(block) for block in blocks_of(item.get("content"))]
        if role == "tool":
            result = result_of(
                str(item.get("tool_call_id") or ""), parts, error=item.get("is_error")
            )
            flaw = "a tool message has no content" if item.get("content") is None else ""
            return Message("tool", (result,), flaw=flaw)
        if role == "assistant":
            parts += map(_call, item.get("tool_calls") or ())
            if item.get("function_call") or item.get("refusal") or item.get("audio"):
                parts.append(opaque({"type": "reply", **item, "content": None}))
            flaw = "`tool_calls` is empty" if item.get("tool_calls") == [] else ""
            return Message("assistant", tuple(parts), _reasoning(item), flaw=flaw or _empty(parts))
        if role not in _OTHER_ROLES:
            raise TypeError(f"there is no role {role!r}")
        return Message(_OTHER_ROLES[role], tuple(parts), flaw=_empty(parts))

    def write(self, message: Message, asking: Json | None = None) -> Json:
        if message.results:
            result = message.results[0]
            return {"role": "tool", "tool_call_id": result.call_id, "content": result.text}
        return {"role": message.role, "content": message.text}

    def rewrite(self, item: Json, row: Row) -> Json:
        if row.message.results:
            result = row.message.results[0]
            item["tool_call_id"] = result.call_id
            if 0 in row.edits or item.get("content") is None:
                content = item.get("content")
                listed = isinstance(content, list) and content
                item["content"] = [text_block(result.text, listed[-1])] if listed else result.text
            return item
        blocks = blocks_of(item.get("content"))
        if any(number < len(blocks) for number in row.edits):
            edited = edited_blocks(blocks, row.edits)
            was_string = isinstance(item["content"], str)
            item["content"] = (edited[0]["text"] if was_string else edited) if edited else None
        calls = [
            _rewritten_call(call, row.edits.get(number), row.new_ids.get(number))
            for number, call in enumerate(item.pop("tool_calls", None) or (), len(blocks))
            if row.edits.get(number, "") is not None
        ]
        if calls:
            item["tool_calls"] = calls
        elif item.get("content") is None:
            item["content"] = ""
        if row.stripped:
            for key in _SIGNED_REASONING:
                item.pop(key, None)
            # Emptied rather than removed: DeepSeek insists on the field.
            item.update({key: "" for key in _PLAIN_REASONING if item.get(key)})
        return item

    def join(self, items: Sequence[Json]) -> Json:
        if all(isinstance(item["content"], str) for item in items):
            return {**items[-1], "content": "\n\n".join(item["content"] for item in items)}
        return joined_content(items)

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        function = {"name": name, "description": description, "parameters": parameters}
        return {"type": "function", "function": function}

    def tool_names(self, tool: Json) -> list[str]:
        return [str(attribute(tool, "function", "name") or attribute(tool, "custom", "name"))]

    def usage(self, response: Any) -> Usage | None:
        usage = attribute(response, "usage")
        if not (total := count_at(usage, "prompt_tokens")):
            return None
        cached = count_at(usage, "prompt_tokens_details", "cached_tokens")
        return Usage(total, count_at(usage, "completion_tokens"), cached)


def _part(block: Json) -> Part:
    match block.get("type"):
        case "text":
            return Text(text_of(block["text"], "text"))
        case "image_url":
            image = block["image_url"]
            url = image if isinstance(image, str) else text_of(image["url"], "url")
            return media.openai_image(url, attribute(image, "detail"))
        case "input_audio":
            return media.audio(text_of(block["input_audio"]["data"], "data"))
        case "file":
            return media.document(
                str(block["file"].get("file_data") or block["file"].get("file_id"))
            )
    return opaque(block, essential=block.get("type") in ESSENTIAL_BLOCKS)


def _call(call: Json) -> Call:
    inner = call.get("custom") or call["function"]
    given = inner.get("input" if "custom" in call else "arguments") or ""
    text = given if isinstance(given, str) else to_json(given)
    return Call(str(call.get("id") or ""), text_of(inner["name"], "name"), text)


def _rewritten_call(call: Json, arguments: str | None, new_id: str | None) -> Json:
    if new_id is not None:
        call["id"] = new_id
    if arguments is not None:
        inner, key = ("custom", "input") if "custom" in call else ("function", "arguments")
        call[inner][key] = arguments
    return call


def _reasoning(item: Json) -> tuple[Reasoning, ...]:
    """Gateways repeat the same reasoning under several keys, so only the first counts."""
    for key in _SIGNED_REASONING:
        if blocks := item.get(key):
            return tuple(
                Reasoning(
                    str(block.get("text") or block.get("thinking") or block.get("summary") or ""),
                    len(block.get("signature") or block.get("data") or ""),
                )
                for block in blocks
            )
    return tuple(
        Reasoning(item[k]) for k in _PLAIN_REASONING if item.get(k) and type(item[k]) is str
    )[:1]


def _empty(parts: list[Part]) -> str:
    return "" if parts else "a message is empty"
