"""OpenAI Responses. One reply is several items: reasoning, text, and one for each call."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

from backfold.core.mend import Grammar
from backfold.core.messages import Call, Json, Message, Part, Reasoning, Result, Role, Text, to_json
from backfold.core.rows import Row
from backfold.core.tokens import Usage
from backfold.wire import media
from backfold.wire.base import (
    Request,
    Wire,
    attribute,
    blocks_of,
    count_at,
    edited_blocks,
    joined_content,
    opaque,
    plain,
    result_of,
    text_of,
)

_ROLES: dict[str, Role] = {
    "user": "user",
    "assistant": "assistant",
    "system": "system",
    "developer": "system",
}
_ARGUMENTS = {
    "function_call": "arguments",
    "custom_tool_call": "input",
    "apply_patch_call": "operation",
    "shell_call": "action",
    "local_shell_call": "action",
    "computer_call": "action",
}
"""The calls that the caller answers, and where each keeps its arguments."""
_ESSENTIAL: dict[str, Role] = {
    "compaction": "assistant",
    "additional_tools": "system",
    "configuration_update": "system",
}
_FROM_MODEL = ("reasoning", "_call", "program", "mcp_approval_request", "mcp_list_tools")
_OPTIONAL_ID = (
    None,
    "message",
    "function_call",
    "custom_tool_call",
    "apply_patch_call",
    "shell_call",
)
_BLANK_SCREEN = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEA"
    "sTj2FAAAAABJRU5ErkJggg=="
)


class Responses(Wire):
    name = "responses"
    title = "Responses"
    grammar = Grammar(split_replies=True, call_id=re.compile(r".{1,64}", re.DOTALL))
    items_key = "input"
    leading_roles = ("system", "developer")
    output_keys = ("max_output_tokens",)
    max_chars = 50_000_000
    max_media = 500

    def items(self, body: Json) -> object:
        given = body.get("input")
        return [{"role": "user", "content": given}] if given and isinstance(given, str) else given

    def _read(self, item: Json) -> Message:
        kind = text_of(item.get("type") or "message", "type")
        if kind == "message":
            if item["role"] not in _ROLES:
                raise TypeError(f"there is no role {item['role']!r}")
            parts = tuple(map(_part, blocks_of(item["content"])))
            return Message(_ROLES[item["role"]], parts, flaw="" if parts else "a message is empty")
        if kind == "reasoning":
            blocks = item.get("content") or item.get("summary") or ()
            text = "\n".join(block["text"] for block in blocks)
            sealed = len(item.get("encrypted_content") or "")
            return Message("assistant", (), (Reasoning(text, sealed),))
        if kind in _ARGUMENTS:
            in_program = attribute(item, "caller", "type") == "program"
            return Message("assistant", (_call(item),), continues=in_program)
        if kind.removesuffix("_output") in _ARGUMENTS:
            bare = item.get("output") is None and kind != "apply_patch_call_output"
            return Message("tool", (_result(item),), flaw="a result has no output" if bare else "")
        role = _ESSENTIAL.get(kind) or ("assistant" if _is_from_model(item) else "tool")
        return Message(role, (opaque(item, essential=kind in _ESSENTIAL),))

    def write(self, message: Message, asking: Json | None = None) -> Json:
        if not message.results:
            return {"type": "message", "role": message.role, "content": message.text}
        result = message.results[0]
        kind = attribute(asking, "type")
        if kind not in _ARGUMENTS or kind == "local_shell_call":
            kind = "function_call"
        item = {"type": f"{kind}_output", "call_id": result.call_id}
        if kind == "apply_patch_call":
            item["status"] = "failed"
        return _with_output(item, result.text)

    def rewrite(self, item: Json, row: Row) -> Json:
        message, kind = row.message, item.get("type") or "message"
        if message.results:
            item[_id_key(item)] = message.results[0].call_id
            changed = 0 in row.edits or row.source.flaw
            return _with_output(item, message.results[0].text) if changed else item
        if message.calls:
            call = message.calls[0]
            item["call_id"] = call.id
            if 0 in row.edits and kind in ("function_call", "custom_tool_call"):
                item[_ARGUMENTS[kind]] = call.text
            elif 0 in row.edits:
                item[_arguments_key(item)] = call.arguments
            return item
        if not row.edits:
            return item
        if kind != "message":  # An item that we do not know can only give way to text.
            role: Role = "assistant" if message.role == "assistant" else "user"
            return self.write(Message(role, message.parts))
        if isinstance(item["content"], str):
            return {**item, "content": message.text}
        return {**item, "content": edited_blocks(item["content"], row.edits, _text_type(item))}

    def join(self, items: Sequence[Json]) -> Json:
        return joined_content(items, _text_type(items[0]))

    def lower(self, request: Request, rows: Sequence[Row], carried: Json | None = None) -> Json:
        return super().lower(_without_stranded_ids(request, rows), rows, carried)

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        schema = {"name": name, "description": description, "parameters": parameters}
        return {"type": "function", **schema, "strict": False}

    def tool_names(self, tool: Json) -> list[str]:
        name = str(tool.get("name") or tool.get("type"))
        inner = tool.get("tools") if tool.get("type") == "namespace" else None
        if isinstance(inner, list):
            return [f"{name}.{attribute(each, 'name')}" for each in inner]
        return [name]

    def usage(self, response: Any) -> Usage | None:
        usage = attribute(response, "usage")
        if not (total := count_at(usage, "input_tokens")):
            return None
        cached = count_at(usage, "input_tokens_details", "cached_tokens")
        return Usage(total, count_at(usage, "output_tokens"), cached)

    def system_field(self, body: Json) -> list[Json]:
        given = body.get("instructions")
        return [{"role": "system", "content": given}] if given else []

    def held_by_server(self, body: Json) -> bool:
        if body.get("previous_response_id") or body.get("conversation"):
            return True
        items = body.get("input")
        # With nothing stored there is nothing to refer to, which spares a pass over the history.
        return body.get("store") is not False and isinstance(items, list) and _refers(items)

    def edited_by_server(self, body: Json) -> bool:
        return bool(body.get("context_management"))


def _refers(items: list[Any]) -> bool:
    """Whether an item only names one that the server holds. A bare id does so too."""
    try:
        return "item_reference" in map(dict.get, items, repeat("type")) or (
            1 in map(len, items) and any(item.keys() == {"id"} for item in items)
        )
    except TypeError:  # The SDK's reply objects, which are never references.
        return _refers([item for item in items if isinstance(item, dict)])


def _is_from_model(item: object) -> bool:
    kind = str(attribute(item, "type"))
    return attribute(item, "role") == "assistant" or kind.endswith(_FROM_MODEL)


def _text_type(item: Json) -> str:
    return "output_text" if item["role"] == "assistant" else "input_text"


def _part(block: Json) -> Part:
    match block.get("type"):
        case "input_text" | "output_text" | "text":
            return Text(text_of(block["text"], "text"))
        case "input_image" | "computer_screenshot":
            source = block.get("image_url") or block.get("file_id")
            return media.openai_image(str(source), block.get("detail"))
        case "input_file":
            source = block.get("file_data") or block.get("file_url") or block.get("file_id")
            return media.document(str(source))
        case "input_audio":
            return media.audio(text_of(block.get("input_audio", block)["data"], "data"))
        case None if "stdout" in block:
            return Text("\n".join(filter(None, (block["stdout"], block.get("stderr")))))
    return opaque(block)


def _arguments_key(item: Json) -> str:
    return "actions" if item.get("actions") else _ARGUMENTS[item["type"]]


def _call(item: Json) -> Call:
    given = item.get(_arguments_key(item)) or ""
    name = text_of(item.get("name", item["type"].removesuffix("_call")), "name")
    text = given if isinstance(given, str) else to_json(given)
    return Call(str(item.get("call_id") or ""), name, text)


def _id_key(item: Json) -> str:
    by_id = item["type"] == "local_shell_call_output" and "call_id" not in item
    return "id" if by_id else "call_id"


def _result(item: Json) -> Result:
    output = item.get("output")
    blocks = [output] if isinstance(output, dict) else blocks_of(output)
    outcomes = [block["outcome"] for block in blocks if "outcome" in block]
    error = any(outcome.get("exit_code") != 0 for outcome in outcomes) if outcomes else None
    if item["type"] == "apply_patch_call_output":
        error = item.get("status") == "failed"
    call_id = str(item.get(_id_key(item)) or "")
    return result_of(call_id, [_part(block) for block in blocks], error=error)


def _with_output(item: Json, text: str) -> Json:
    """The result item saying `text`, in the shape that its type demands."""
    output: object = text
    if item["type"] == "computer_call_output":  # It can hold nothing but an image.
        output = {"type": "computer_screenshot", "image_url": _BLANK_SCREEN}
    elif item["type"] == "shell_call_output":
        last = item["output"][-1] if isinstance(item.get("output"), list) and item["output"] else {}
        outcome = last.get("outcome") or {"type": "timeout"}
        output = [{"stdout": text, "stderr": "", "outcome": outcome}]
    return {**item, "output": output}


def _without_stranded_ids(request: Request, rows: Sequence[Row]) -> Request:
    """An item's `id` makes the server demand the reasoning it came with, so both go together."""
    shown = {row.index for row in rows}
    items = request.items
    for start in sorted([index for index in shown if index and index - 1 not in shown]):
        before = start - 1
        while before and _is_from_model(items[before]) and not _is_reasoning(items[before]):
            before -= 1
        if before in shown or not _is_reasoning(items[before]):
            continue
        items = list(items) if items is request.items else items
        while start in shown and _is_from_model(items[start]) and not _is_reasoning(items[start]):
            if attribute(items[start], "type") in _OPTIONAL_ID:
                items[start] = {k: v for k, v in plain(items[start]).items() if k != "id"}
            start += 1
    return request if items is request.items else replace(request, items=items)


def _is_reasoning(item: object) -> bool:
    return bool(attribute(item, "type") == "reasoning")
