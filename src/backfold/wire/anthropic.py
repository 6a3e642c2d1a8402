"""Anthropic Messages."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from backfold.core import models
from backfold.core.history import snapshot
from backfold.core.mend import Grammar
from backfold.core.messages import (
    Call,
    Json,
    Message,
    Part,
    Reasoning,
    Result,
    Text,
    to_json,
)
from backfold.core.rows import Row
from backfold.core.tokens import Usage
from backfold.core.wire import ReasoningRule
from backfold.wire import media
from backfold.wire.base import (
    ESSENTIAL_BLOCKS,
    Request,
    Wire,
    attribute,
    blocks_of,
    count_at,
    joined_content,
    opaque,
    result_of,
    text_block,
    text_of,
)

MAX_CACHE_MARKS = 4
_THINKING = ("thinking", "redacted_thinking")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")


class Anthropic(Wire):
    name = "anthropic"
    title = "Anthropic Messages"
    grammar = Grammar(
        split_replies=True,
        one_item_a_side=True,
        system_follows_user=True,
        call_id=re.compile(r"[a-zA-Z0-9_-]+"),
    )
    output_keys = ("max_tokens",)
    max_chars = 30_000_000
    max_media = 100
    max_media_if_large = 20

    def _read(self, item: Json) -> Message:
        role, blocks = item["role"], blocks_of(item["content"])
        if role not in ("user", "assistant", "system"):
            raise TypeError(f"there is no role {role!r}")
        parts = tuple(_part(block) for block in blocks if _is_part(block))
        reasoning = tuple(_reasoning(block) for block in blocks if block["type"] in _THINKING)
        is_result = [isinstance(part, Result) for part in parts]
        flaw = ""
        if not blocks or len(parts) + len(reasoning) < len(blocks):
            flaw = "a message or a text block is empty"
        elif is_result != sorted(is_result, reverse=True):
            flaw = "text comes before a tool result"
        return Message(
            "tool" if any(is_result) else item["role"],
            parts,
            reasoning,
            _needs_earlier_server_call(blocks),
            flaw,
        )

    def write(self, message: Message, asking: Json | None = None) -> Json:
        if message.results:
            result = message.results[0]
            block = {"type": "tool_result", "tool_use_id": result.call_id, "content": result.text}
            return {"role": "user", "content": [block]}
        return {"role": message.role, "content": [text_block(message.text)]}

    def rewrite(self, item: Json, row: Row) -> Json:
        blocks: list[Json] = []
        numbers = iter(range(len(row.source.parts)))
        for block in blocks_of(item["content"]):
            if _is_part(block):
                number = next(numbers)
                if row.edits.get(number, "") is not None:
                    blocks.append(_rewritten(block, row.edits.get(number), row.new_ids.get(number)))
            elif block["type"] in _THINKING and not row.stripped:
                blocks.append(block)
        blocks.sort(key=lambda block: block["type"] != "tool_result")
        return {**item, "content": blocks}

    def join(self, items: Sequence[Json]) -> Json:
        item = joined_content(items)
        item["content"].sort(key=lambda block: attribute(block, "type") != "tool_result")
        return item

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        return {"name": name, "description": description, "input_schema": parameters}

    def usage(self, response: Any) -> Usage | None:
        usage = attribute(response, "usage")
        # With server tools the model samples several times, and the top level adds those up.
        for iteration in attribute(usage, "iterations") or ():
            if attribute(iteration, "type") == "message":
                usage = iteration
        cached = count_at(usage, "cache_read_input_tokens")
        fresh = count_at(usage, "input_tokens") + count_at(usage, "cache_creation_input_tokens")
        if not cached + fresh or count_at(usage, "server_tool_use", "web_search_requests"):
            return None
        return Usage(cached + fresh, count_at(usage, "output_tokens"), cached)

    def system_field(self, body: Json) -> list[Json]:
        return [{"role": "system", "content": body["system"]}] if body.get("system") else []

    def reasoning_rule(self, request: Request) -> ReasoningRule:
        thinking = request.body.get("thinking")
        if attribute(thinking, "block_binding", "prefix_mismatch_behavior") == "drop_block":
            return "free"
        manual = attribute(thinking, "type") == "enabled"
        return models.reasoning_rule(request.model or "claude", manual_thinking=manual)

    def held_by_server(self, body: Json) -> bool:
        return bool(attribute(body, "thread", "type") == "continue")

    def edited_by_server(self, body: Json) -> bool:
        """Clients set `clear_thinking` as a matter of course, and it removes little."""
        edits = attribute(body, "context_management", "edits") or ()
        return any(not str(attribute(edit, "type")).startswith("clear_thinking") for edit in edits)

    def carry(self, dropped: Sequence[Json], carried: Json | None) -> Json | None:
        """A mark that the caller keeps on an early message moves to whatever replaces it."""
        marks = list(_marks(dropped))
        return {"cache_control": snapshot(marks[0])} if marks else carried

    def finish(self, request: Request, items: list[Json], carried: Json | None) -> list[Json]:
        if carried is None or items[0].get("role") != "user":
            return items
        first, *rest = blocks_of(items[0]["content"])
        marked = [{**items[0], "content": [{**snapshot(first), **snapshot(carried)}, *rest]}]
        return items if _mark_faults(request, marked + items[1:]) else marked + items[1:]

    def format_faults(self, request: Request, messages: Sequence[Message]) -> list[str]:
        faults = _mark_faults(request, request.items)
        for before, after in pairwise(message.role for message in messages):
            if before == "system" and after != "assistant":
                faults.append("a system message is not followed by a reply")
        return faults


def _is_part(block: Json) -> bool:
    if block["type"] == "text":
        return bool(text_of(block["text"], "text").strip())
    return block["type"] not in _THINKING


def _part(block: Json) -> Part:
    match block["type"]:
        case "text":
            return Text(block["text"])
        case "tool_use":
            arguments = to_json(block.get("input") or {})
            return Call(text_of(block["id"], "id"), text_of(block["name"], "name"), arguments)
        case "tool_result":
            inner = [_part(each) for each in blocks_of(block.get("content"))]
            call_id = text_of(block["tool_use_id"], "tool_use_id")
            return result_of(call_id, inner, error=block.get("is_error"))
        case "image":
            price = partial(media.patches, size=28, longest=2_576, most=4_784)
            return media.image(_source(block), price)
        case "document" if block["source"]["type"] not in ("text", "content"):
            return media.document(_source(block))
    return opaque(block, essential=block["type"] in ESSENTIAL_BLOCKS)


def _source(block: Json) -> str:
    source = block["source"]
    return str(source.get("data") or source.get("url") or source.get("file_id"))


def _needs_earlier_server_call(blocks: list[Json]) -> bool:
    """A server tool's result can come late, and so can a call made by the server's program."""
    own = {block.get("id") for block in blocks if block["type"] in _SERVER_CALLS}
    needed = {b.get("tool_use_id") for b in blocks if b["type"].endswith("_tool_result")}
    needed |= {block["caller"].get("tool_id") for block in blocks if block.get("caller")}
    return bool(needed - own - {None})


def _reasoning(block: Json) -> Reasoning:
    sealed = block.get("signature") or block.get("data") or ""
    return Reasoning(text_of(block.get("thinking") or "", "thinking"), len(sealed))


def _rewritten(block: Json, text: str | None, new_id: str | None) -> Json:
    if block["type"] == "tool_use":
        block["id"] = new_id or block["id"]
        return block if text is None else {**block, "input": Call("", "", text).arguments}
    if block["type"] == "tool_result":
        block["tool_use_id"] = new_id or block["tool_use_id"]
        return block if text is None else {**block, "content": text}
    return block if text is None else text_block(text, block)


def _marks(holders: Sequence[Any]) -> Iterator[Json]:
    """The cache marks on these tools, messages or blocks and on what they hold, in order."""
    for holder in holders:
        if isinstance(holder, dict):
            if isinstance(content := holder.get("content"), list):
                yield from _marks(content)
            if mark := holder.get("cache_control"):
                yield mark


def _mark_faults(request: Request, items: Sequence[Json]) -> list[str]:
    marks = list(_marks([*request.tools, *request.system, *items, request.body]))
    lasting = [attribute(mark, "ttl") == "1h" for mark in marks]
    if len(marks) > MAX_CACHE_MARKS:
        return [f"there are over {MAX_CACHE_MARKS} cache marks"]
    return [] if lasting == sorted(lasting, reverse=True) else ["a 1h cache mark follows a 5m one"]
