"""A Chat Completions request, written again as a client of another API would send it.

Shares no code with the product. Cutting a conversation before a reply and converting it gives a
prefix of converting the whole, so a converted transcript can be replayed step by step.
"""

import base64
import hashlib
import json

FORMATS = ("chat", "anthropic", "responses", "gemini")
ITEMS = {"chat": "messages", "anthropic": "messages", "responses": "input", "gemini": "contents"}


def convert(chat_body, format):
    """Flaws such as unanswered calls carry over. So do `model` and other top-level fields."""
    if format == "chat":
        return chat_body
    rest = dict(chat_body)
    messages = list(rest.pop("messages"))
    system = []
    while messages and messages[0]["role"] in ("system", "developer"):
        system.append(_text(messages.pop(0)))
    tools = [tool["function"] for tool in rest.pop("tools", None) or []]
    limit = rest.pop("max_tokens", None) or rest.pop("max_completion_tokens", None)
    write = {"anthropic": _anthropic, "responses": _responses, "gemini": _gemini}[format]
    fields = write(messages, "\n\n".join(system), tools, limit)
    return rest | {key: value for key, value in fields.items() if value}


def steps(body, format):
    """Each request that the agent sent on the way to `body`: all that precedes a reply."""
    items = body[ITEMS[format]]
    replying = [_from_model(item) for item in items]
    for index in range(1, len(items)):
        if replying[index] and not replying[index - 1]:
            yield {**body, ITEMS[format]: items[:index]}
    if not replying[-1]:
        yield body


def _from_model(item):
    kind = item.get("type", "")
    return item.get("role") in ("assistant", "model") or kind.endswith(("reasoning", "_call"))


def _blocks(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(message):
    return "\n".join(block["text"] for block in _blocks(message) if block["type"] == "text")


def _image(block):
    header, data = block["image_url"]["url"].split(",", 1)
    return header.removeprefix("data:").removesuffix(";base64"), data


def _arguments(call):
    try:
        parsed = json.loads(call["function"]["arguments"])
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"input": call["function"]["arguments"]}


def _seal(text):
    return base64.b64encode(hashlib.sha384(ascii(text).encode()).digest()).decode()


def _anthropic_block(block):
    if block["type"] != "image_url":
        return block
    kind, data = _image(block)
    return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}


def _anthropic(messages, system, tools, limit):
    items, previous = [], None
    for message in messages:
        role, blocks = message["role"], [_anthropic_block(block) for block in _blocks(message)]
        if role == "tool":
            content = message["content"] if isinstance(message["content"], str) else blocks
            id = message["tool_call_id"]
            result = {"type": "tool_result", "tool_use_id": id, "content": content}
            if previous != "tool":
                items.append({"role": "user", "content": []})
            items[-1]["content"].append(result)
        else:
            if thought := message.get("reasoning_content"):
                signed = {"type": "thinking", "thinking": thought, "signature": _seal(thought)}
                blocks.insert(0, signed)
            for call in message.get("tool_calls") or []:
                name, given = call["function"]["name"], _arguments(call)
                blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": given})
            items.append({"role": "system" if role == "developer" else role, "content": blocks})
        previous = role
    schemas = [
        {
            "name": tool["name"],
            "description": tool.get("description", ""),
            "input_schema": tool.get("parameters", {"type": "object"}),
        }
        for tool in tools
    ]
    return {"system": system, "messages": items, "tools": schemas, "max_tokens": limit or 4_000}


def _responses_content(message):
    kind = "output_text" if message["role"] == "assistant" else "input_text"
    return [
        {"type": kind, "text": block["text"]}
        if block["type"] == "text"
        else {"type": "input_image", "image_url": block["image_url"]["url"], "detail": "auto"}
        for block in _blocks(message)
    ]


def _responses(messages, system, tools, limit):
    """An item that came with reasoning `rs_N` has the id `msg_rs_N` or `fc_rs_N_M`."""
    items = []
    for number, message in enumerate(messages):
        role, content = message["role"], _responses_content(message)
        if role == "tool":
            output = message["content"] if isinstance(message["content"], str) else content
            id = message["tool_call_id"]
            items.append({"type": "function_call_output", "call_id": id, "output": output})
            continue
        origin = number
        if thought := message.get("reasoning_content"):
            origin = f"rs_{number}"
            summary = [{"type": "summary_text", "text": thought}]
            sealed = {"summary": summary, "encrypted_content": _seal(thought)}
            items.append({"type": "reasoning", "id": origin, **sealed})
        if content or not (thought or message.get("tool_calls")):
            id = {"id": f"msg_{origin}"} if role == "assistant" else {}
            items.append({"type": "message", **id, "role": role, "content": content})
        for place, call in enumerate(message.get("tool_calls") or []):
            ids = {"id": f"fc_{origin}_{place}", "call_id": call["id"]}
            items.append({"type": "function_call", **ids, **call["function"]})
    schemas = [{"type": "function", **tool} for tool in tools]
    return {"instructions": system, "input": items, "tools": schemas, "max_output_tokens": limit}


def _gemini_part(block):
    if block["type"] == "text":
        return {"text": block["text"]}
    kind, data = _image(block)
    return {"inlineData": {"mimeType": kind, "data": data}}


def _gemini(messages, system, tools, limit):
    items, names, previous = [], {}, None
    for message in messages:
        role, parts = message["role"], [_gemini_part(block) for block in _blocks(message)]
        if role == "tool":
            id = message["tool_call_id"]
            result = {"id": id, "name": names.get(id, "unknown")}
            result["response"] = {"output": _text(message)}
            if attached := [part for part in parts if "text" not in part]:
                result["parts"] = attached
            if previous != "tool":
                items.append({"role": "user", "parts": []})
            items[-1]["parts"].append({"functionResponse": result})
        else:
            if thought := message.get("reasoning_content"):
                parts.insert(0, {"text": thought, "thought": True})
            for place, call in enumerate(message.get("tool_calls") or []):
                id, name = call["id"], call["function"]["name"]
                names[id] = name
                signed = {} if place else {"thoughtSignature": _seal(id)}
                parts.append(
                    {"functionCall": {"id": id, "name": name, "args": _arguments(call)}, **signed}
                )
            items.append({"role": "model" if role == "assistant" else "user", "parts": parts})
        previous = role
    return {
        "systemInstruction": system and {"parts": [{"text": system}]},
        "contents": items,
        "tools": tools and [{"functionDeclarations": tools}],
        "generationConfig": limit and {"maxOutputTokens": limit},
    }
