"""What the mock provider sends, in each format: whole, streamed, or as an error."""

import json
from dataclasses import dataclass


@dataclass
class Say:
    text: str = ""
    calls: tuple = ()
    """Each is a tool's name and its arguments."""
    thinking: str = ""
    usage: int | None = None
    """Input tokens to report, in place of the true count."""
    cut_off: bool = False
    """The reply ran into its output limit."""


def frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def reply(format, say, tokens, stamp, signature):
    """The whole reply, and the same as events."""
    calls = [(f"call_{stamp}_{n}", name, given) for n, (name, given) in enumerate(say.calls)]
    build = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini}
    return build[format](say, calls, tokens, stamp, signature)


def error(format, message, code=None):
    if format == "gemini":
        return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}
    inner = {"type": "invalid_request_error", "message": message}
    if format == "anthropic":
        return {"type": "error", "error": inner}
    return {"error": {**inner, "param": None, "code": code}}


def overflow(format, tokens, window):
    message = {
        "chat": f"This model's maximum context length is {window} tokens. However, your messages "
        f"resulted in {tokens} tokens.",
        "responses": "Your input exceeds the context window of this model.",
        "anthropic": f"prompt is too long: {tokens} tokens > {window} maximum",
        "gemini": f"The input token count ({tokens}) exceeds the maximum number of tokens "
        f"allowed ({window}).",
    }
    return error(format, message[format], "context_length_exceeded")


def failed_stream(format, refusal):
    opening = reply(format, Say("x"), 0, "failed", "")[1][0]
    if format == "responses":
        failed = {**opening["response"], "status": "failed", **refusal}
        return [opening, {"type": "response.failed", "response": failed, "sequence_number": 1}]
    return [refusal] if format == "gemini" else [opening, refusal]


def _halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]


def _chat(say, calls, tokens, stamp, _):
    head = {"id": f"chatcmpl-{stamp}", "created": 1, "model": "m"}
    usage = {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20}
    finish = "length" if say.cut_off else "tool_calls" if calls else "stop"
    message = {"role": "assistant", "content": say.text or None}
    deltas = [{"role": "assistant", "content": ""}]
    if say.thinking:
        message["reasoning_content"] = say.thinking
    deltas += [{"reasoning_content": piece} for piece in _halves(say.thinking)]
    deltas += [{"content": piece} for piece in _halves(say.text)]
    for index, (id, name, given) in enumerate(calls):
        text, call = json.dumps(given), {"id": id, "type": "function"}
        whole = {**call, "function": {"name": name, "arguments": text}}
        message.setdefault("tool_calls", []).append(whole)
        pieces = [{**call, "function": {"name": name, "arguments": ""}}]
        pieces += [{"function": {"arguments": piece}} for piece in _halves(text)]
        deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in pieces]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [{**chunk, "choices": [choice]} for choice in choices]
    events += [{**chunk, "choices": [], "usage": usage}, "[DONE]"]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, events


def _anthropic(say, calls, tokens, stamp, signature):
    streamed = []  # Each block: whole, as it opens, and its deltas.
    if say.thinking:
        block = {"type": "thinking", "thinking": say.thinking, "signature": signature}
        deltas = [{"type": "thinking_delta", "thinking": p} for p in _halves(say.thinking)]
        deltas.append({"type": "signature_delta", "signature": signature})
        streamed.append((block, {**block, "thinking": "", "signature": ""}, deltas))
    if say.text:
        block = {"type": "text", "text": say.text}
        deltas = [{"type": "text_delta", "text": piece} for piece in _halves(say.text)]
        streamed.append((block, {**block, "text": ""}, deltas))
    for id, name, given in calls:
        block = {"type": "tool_use", "id": id, "name": name, "input": given}
        pieces = _halves(json.dumps(given))
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        streamed.append((block, {**block, "input": {}}, deltas))
    usage = {"input_tokens": tokens, "output_tokens": 20}
    reason = "max_tokens" if say.cut_off else "tool_use" if calls else "end_turn"
    stop = {"stop_reason": reason, "stop_sequence": None}
    head = {"id": f"msg_{stamp}", "type": "message", "role": "assistant", "model": "m"}
    empty = {**head, "content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
    events = [{"type": "message_start", "message": empty}, {"type": "ping"}]
    for index, (_, opening, deltas) in enumerate(streamed):
        events.append({"type": "content_block_start", "index": index, "content_block": opening})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}})
    events.append({"type": "message_stop"})
    return {**empty, **stop, "content": [block for block, _, _ in streamed]}, events


def _responses(say, calls, tokens, stamp, signature):
    streamed = []  # Each item: whole, as it opens, and the events in between.
    if say.thinking:
        summary = [{"type": "summary_text", "text": say.thinking}]
        item = {"type": "reasoning", "id": f"rs_{stamp}", "summary": []}
        streamed.append(({**item, "summary": summary, "encrypted_content": signature}, item, []))
    if say.text:
        part = {"type": "output_text", "text": say.text, "annotations": []}
        item = {"type": "message", "id": f"msg_{stamp}", "role": "assistant", "status": "completed"}
        inner = [{"type": "response.content_part.added", "part": {**part, "text": ""}}]
        inner += [
            {"type": "response.output_text.delta", "delta": piece, "logprobs": []}
            for piece in _halves(say.text)
        ]
        inner = [{**event, "content_index": 0} for event in inner]
        streamed.append(({**item, "content": [part]}, {**item, "content": []}, inner))
    for id, name, given in calls:
        text = json.dumps(given)
        item = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name}
        kind = "response.function_call_arguments.delta"
        inner = [{"type": kind, "delta": piece} for piece in _halves(text)]
        streamed.append(({**item, "arguments": text}, {**item, "arguments": ""}, inner))
    head = {"id": f"resp_{stamp}", "object": "response", "created_at": 1, "model": "m"}
    empty = {**head, "status": "in_progress", "error": None, "output": []}
    events = [{"type": "response.created", "response": empty}]
    for index, (item, opening, inner) in enumerate(streamed):
        place = {"output_index": index}
        events.append({"type": "response.output_item.added", **place, "item": opening})
        events += [{**event, **place, "item_id": item["id"]} for event in inner]
        events.append({"type": "response.output_item.done", **place, "item": item})
    usage = {"input_tokens": tokens, "output_tokens": 20, "total_tokens": tokens + 20}
    status = "incomplete" if say.cut_off else "completed"
    whole = {**empty, "status": status, "output": [item for item, _, _ in streamed], "usage": usage}
    events.append({"type": f"response.{status}", "response": whole})
    return whole, [{**event, "sequence_number": n} for n, event in enumerate(events)]


def _gemini(say, calls, tokens, stamp, signature):
    thoughts = [{"text": say.thinking, "thought": True}] if say.thinking else []
    called = [{"functionCall": {"name": name, "args": given}} for _, name, given in calls]
    if called:
        called[0]["thoughtSignature"] = signature

    def chunk(parts, **more):
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **more}
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": 20}
        return {"candidates": [candidate], "usageMetadata": usage, "responseId": stamp}

    finish = {"finishReason": "MAX_TOKENS" if say.cut_off else "STOP"}
    groups = [[part] for part in thoughts + [{"text": piece} for piece in _halves(say.text)]]
    *early, last = groups + ([called] if called else []) or [[]]
    text = [{"text": say.text}] if say.text else []
    return chunk(thoughts + text + called, **finish), [*map(chunk, early), chunk(last, **finish)]
