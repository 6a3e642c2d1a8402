"""What a strict provider makes of a request, by its published rules.

Shares no code with the product, so that a misreading there is not repeated here.
"""

import hashlib
import json
import re
from collections import Counter
from itertools import groupby, pairwise

from tests.support.formats import ITEMS
from tests.support.tokenizer import true_tokens

IMAGE_TOKENS = 1_000
ITEM_TOKENS = 3
_SYSTEM = ("system", "instructions", "systemInstruction")
_TEXT = {"text", "thinking", "reasoning_content", "content", "output", "stdout", "stderr", "input"}
_JSON = {"input", "args", "arguments", "response", "action", "operation", "tools"}
_MEDIA = {"image", "image_url", "input_image", "computer_screenshot", "document", "input_file"}


def problems(body, format):
    """Why the provider would refuse `body`; empty if it would not."""
    items = _items(body, format)
    if not items:
        return ["there are no messages"]
    rules = {"chat": _chat, "anthropic": _anthropic, "responses": _responses, "gemini": _gemini}
    return list(rules[format](body, items))


def texts(body, format):
    """All that the model reads, tool schemas aside, in order. Arguments come as JSON."""
    return [piece for piece in _shown(body, format) if piece is not None]


def size(body, format):
    """The request's tokens by a real tokenizer, with a flat price for each image."""
    pieces = [*_shown(body, format), json.dumps(body["tools"]) if body.get("tools") else ""]
    tokens = sum(IMAGE_TOKENS if piece is None else true_tokens(piece) for piece in pieces)
    return tokens + ITEM_TOKENS * len(_items(body, format))


def bound_signature(body):
    """The signature on the reply to an Anthropic `body`, if thinking is bound to its prefix."""
    return _signatures(body, body["messages"])[-1]


def _items(body, format):
    items = body.get(ITEMS[format])
    return [{"role": "user", "content": items}] if isinstance(items, str) else items or []


def _shown(body, format):
    return _pieces([body.get(key) or [] for key in _SYSTEM] + _items(body, format), [])


def _pieces(value, found):
    """Adds the texts in `value` to `found`, and `None` for each image or document."""
    if isinstance(value, str):
        found.append(value)
    elif isinstance(value, list):
        for each in value:
            _pieces(each, found)
    elif isinstance(value, dict):
        if value.get("type") in _MEDIA or "inlineData" in value or "fileData" in value:
            found.append(None)
            return found
        for key, each in value.items():
            if key == "response" and [type(v) for v in each.values()] == [str]:
                found += each.values()
            elif key in _JSON:
                found.append(each if type(each) is str else json.dumps(each, ensure_ascii=False))
            elif key in _TEXT or type(each) is not str:
                _pieces(each, found)
    return found


def _reused(ids):
    return [f"the call id {id!r} is reused" for id, uses in Counter(ids).items() if uses > 1]


def _chat(body, messages):
    waiting, ids = [], []
    for message in messages:
        role = message["role"]
        if role == "tool":
            if message.get("tool_call_id") in waiting:
                waiting.remove(message["tool_call_id"])
            else:
                yield "a tool message must be a response to a preceding message with 'tool_calls'"
            if message.get("content") is None:
                yield "a tool message has no content"
            continue
        if waiting:
            yield f"'tool_calls' must be followed by tool messages responding to {waiting}"
        waiting = [call["id"] for call in message.get("tool_calls") or []]
        ids += waiting
        if message.get("tool_calls") == []:
            yield "'tool_calls' is an empty list"
        if message.get("content") in (None, []) and not (waiting or message.get("function_call")):
            yield f"a message of role {role} has no content"
    if waiting:
        yield f"'tool_calls' must be followed by tool messages responding to {waiting}"
    yield from _reused(ids)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _is_thinking(block):
    return block["type"] in ("thinking", "redacted_thinking")


def _anthropic(body, messages):
    for message in messages:
        blocks = _blocks(message["content"])
        if not blocks or any(b["type"] == "text" and not b["text"].strip() for b in blocks):
            yield "all messages and text blocks must have non-empty content"
    turns = [
        (role, [block for message in group for block in _blocks(message["content"])])
        for role, group in groupby(messages, lambda message: message["role"])
    ]
    if turns[0][0] != "user" and [b["type"] for b in turns[0][1][:1]] != ["compaction"]:
        yield 'the first message must use the "user" role'
    for (role, _), (following, _) in pairwise(turns):
        if (role, following) in (("system", "user"), ("assistant", "system")):
            yield "a system message must follow a user turn and precede an assistant turn"
    yield from _anthropic_tools(turns)
    yield from _anthropic_thinking(body, messages, turns)
    yield from _anthropic_marks(body, messages)
    everything = [block for _, blocks in turns for block in blocks]
    if any(block["type"] == "compaction" for block in everything[1:]):
        yield "compaction_block_misplaced"


def _anthropic_tools(turns):
    waiting, ids, open_on_server = [], [], set()
    for _, blocks in [*turns, ("end", [])]:
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if sorted(results) != sorted(waiting):
            yield f"`tool_use` ids {waiting} need `tool_result` blocks right after, not {results}"
        elif any(block["type"] != "tool_result" for block in blocks[: len(results)]):
            yield "`tool_result` blocks must come first"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        ids += waiting
        for block in blocks:
            if block["type"] in ("server_tool_use", "mcp_tool_use"):
                open_on_server.add(block["id"])
            elif (
                block["type"].endswith("_tool_result")
                and block["tool_use_id"] not in open_on_server
            ):
                yield "a server tool's result has no `server_tool_use`"
    yield from _reused(ids)
    yield from (f"the id {id!r} is malformed" for id in ids if not re.fullmatch(r"(?a)[\w-]+", id))


def _signatures(body, messages):
    """For each place in `messages`, a digest of all before it but thinking and cache marks."""

    def bare(blocks):
        return [{k: v for k, v in block.items() if k != "cache_control"} for block in blocks]

    frame = [bare(_blocks(body.get("system"))), bare(body.get("tools") or [])]
    digest = hashlib.sha256(json.dumps(frame, sort_keys=True).encode())
    found = [f"bound-{digest.hexdigest()}"]
    for message in messages:
        said = bare(block for block in _blocks(message["content"]) if not _is_thinking(block))
        digest.update(json.dumps([message["role"], said], sort_keys=True).encode())
        found.append(f"bound-{digest.hexdigest()}")
    return found


def _anthropic_thinking(body, messages, turns):
    thinking = body.get("thinking") or {}
    bound = [
        (index, block["signature"])
        for index, message in enumerate(messages)
        for block in _blocks(message["content"])
        if block.get("signature", "").startswith("bound-")
    ]
    if bound and thinking.get("block_binding", {}).get("prefix_mismatch_behavior") != "drop_block":
        expected = _signatures(body, messages)
        if any(signature != expected[index] for index, signature in bound):
            yield (
                "Invalid `signature` in `thinking` block. "
                "The block is bound to a different conversation."
            )
    replies = []
    for role, blocks in turns:
        if role == "assistant" and blocks:
            replies.append(blocks)
            if _is_thinking(blocks[-1]):
                yield "the final block in an assistant message cannot be `thinking`"
        elif role == "user" and not any(block["type"] == "tool_result" for block in blocks):
            replies = []
    if thinking.get("type") == "enabled" and replies and not _is_thinking(replies[0][0]):
        yield "Expected `thinking` or `redacted_thinking` at the start of the turn in progress"


def _anthropic_marks(body, messages):
    holders = [*(body.get("tools") or []), *_blocks(body.get("system"))]
    for message in messages:
        for block in _blocks(message["content"]):
            inner = block.get("content") if block["type"] == "tool_result" else None
            holders += [*_blocks(inner), block]
    marked = [holder for holder in [*holders, body] if holder.get("cache_control")]
    if len(marked) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    if any(holder.get("type") in ("thinking", "redacted_thinking") for holder in marked):
        yield "thinking cannot be marked with cache_control"
    lives = [holder["cache_control"].get("ttl", "5m") for holder in marked]
    if ("5m", "1h") in pairwise(lives):
        yield "a 1h cache mark follows a 5m one"


_OUTPUTS = {
    "function_call": str | list,
    "custom_tool_call": str | list,
    "apply_patch_call": str | None,
    "shell_call": list,
    "computer_call": dict,
}


def _responses(body, items):
    """A server knows which reasoning an id came with. Here `fc_rs_7` says it needs `rs_7`."""
    waiting, ids, reasoning = {}, [], set()
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=True):
        kind = item.get("type", "message")
        if kind in _OUTPUTS:
            waiting[item["call_id"]] = kind
            ids.append(item["call_id"])
        elif (call := kind.removesuffix("_output")) in _OUTPUTS:
            if waiting.pop(item["call_id"], None) != call:
                yield f"No tool call found for {kind} with call_id {item['call_id']}"
            if not isinstance(item.get("output"), _OUTPUTS[call]):
                yield f"the output of a {call} has the wrong type"
        elif kind == "reasoning":
            reasoning.add(item.get("id"))
            from_caller = following.get("role", "assistant") != "assistant"
            if from_caller or following.get("type", "").endswith("_call_output"):
                yield "a reasoning item was provided without its required following item"
        elif kind == "message":
            yield from _responses_message(item)
        origin = re.match(r"(?:msg|fc)_(rs_\d+)", item.get("id") or "")
        if origin and origin[1] not in reasoning:
            yield f"{item['id']} was provided without its required 'reasoning' item"
    yield from (f"No tool output found for function call {id}" for id in waiting)
    yield from _reused(ids)


def _responses_message(item):
    if item["content"] in (None, []):
        yield "a message has no content"
    elif isinstance(item["content"], list):
        wrong = ("text", "input_text" if item["role"] == "assistant" else "output_text")
        if any(block["type"] in wrong for block in item["content"]):
            yield f"a text block has the wrong type for the role {item['role']}"


def _gemini(body, contents):
    def holding(content, key):
        return [part for part in content["parts"] if key in part]

    turn = []
    for before, content in pairwise([{"role": "model", "parts": []}, *contents]):
        role = content.get("role", "user")
        if role not in ("user", "model"):
            yield f"the role {role!r} is not valid"
        if not content["parts"] or {"text": ""} in content["parts"]:
            yield "contents.parts must not be empty"
        asked = [part["functionCall"] for part in holding(before, "functionCall")]
        answered = [part["functionResponse"] for part in holding(content, "functionResponse")]
        if sorted(call["name"] for call in asked) != sorted(each["name"] for each in answered):
            yield "the number of function response parts must equal that of function call parts"
        elif {each["id"] for each in answered if "id" in each} - {c.get("id") for c in asked}:
            yield "a function response has the id of no call"
        if not all(isinstance(each.get("response"), dict) for each in answered):
            yield "a function response is not an object"
        calls = holding(content, "functionCall")
        if calls and before.get("role") == "model":
            yield "a function call turn must come right after a user or function response turn"
        turn = [] if role == "user" and not answered else turn + calls[:1]
    if holding(contents[-1], "functionCall"):
        yield "the number of function response parts must equal that of function call parts"
    if "gemini-3" in body.get("model", "") and not all("thoughtSignature" in c for c in turn):
        yield "a function call is missing a thought_signature"
