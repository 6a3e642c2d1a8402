"""Pydantic AI's messages as Chat Completions items, and the way back.

A response is one item. A request is one item for each of its parts.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from pydantic_ai import messages as ai
from pydantic_core import to_jsonable_python

from backfold.adapters.common import chat_call, chat_media
from backfold.core.history import Settled
from backfold.core.messages import Json, Message
from backfold.core.rows import Row
from backfold.engine.prepared import Step
from backfold.wire.base import text_block

_UNSENT = ("timestamp", "metadata", "provider_details", "instructions")


def contents(message: ai.ModelMessage) -> object:
    return [getattr(part, "content", part) for part in message.parts]


def as_items(message: ai.ModelMessage) -> list[Json]:
    if isinstance(message, ai.ModelRequest):
        return [Settled(_request_item(part)) for part in message.parts]
    said, calls, thoughts = _sorted(message)
    item: Json = {"role": "assistant", "content": [_block(part) for part in said]}
    if calls:
        item["tool_calls"] = [
            chat_call(call.tool_call_id, call.tool_name, call.args_as_json_str()) for call in calls
        ]
    item["thinking_blocks"] = [{"thinking": t.content, "signature": t.signature} for t in thoughts]
    return [Settled(item)]


def restored(
    step: Step, messages: Sequence[ai.ModelMessage], items: Sequence[Sequence[Json]]
) -> list[ai.ModelMessage]:
    """The messages for the step's rows. Those that are untouched are the framework's own."""
    places = [(n, part) for n, each in enumerate(items) for part in range(len(each))]
    leading = len(places) - len(step.source.items)
    pieces: list[tuple[int | None, Any]] = [(n, messages[n].parts[p]) for n, p in places[:leading]]
    for row in step.view.sent:
        if row.index is None:
            number, piece = None, _written(row.message)
        else:
            number, part = places[leading + row.index]
            message = messages[number]
            piece = message if isinstance(message, ai.ModelResponse) else message.parts[part]
            piece = piece if row.original is None else _rewritten(piece, row)
        if row.joined and type(piece) is type(pieces[-1][1]) is ai.UserPromptPart:
            piece = replace(piece, content=[*_prompt(pieces.pop()[1]), *_prompt(piece)])
        pieces.append((number, piece))

    result: list[ai.ModelMessage] = []
    for is_reply, run in groupby(pieces, lambda pair: isinstance(pair[1], ai.ModelResponse)):
        numbers, group = zip(*run, strict=True)
        result += group if is_reply else _requests(numbers, group, messages)
    return result


def _requests(
    numbers: Sequence[int | None], parts: Sequence[Any], messages: Sequence[Any]
) -> Sequence[ai.ModelMessage]:
    """Adjacent parts as the requests they came from, or as a new one if they have changed."""
    own = [messages[number] for number in dict.fromkeys(numbers) if number is not None]
    if [id(part) for message in own for part in message.parts] == list(map(id, parts)):
        return own
    return [replace(own[-1], parts=list(parts)) if own else ai.ModelRequest(list(parts))]


def _sorted(
    reply: ai.ModelResponse,
) -> tuple[list[Any], list[ai.ToolCallPart], list[ai.ThinkingPart]]:
    calls = [part for part in reply.parts if isinstance(part, ai.ToolCallPart)]
    thoughts = [part for part in reply.parts if isinstance(part, ai.ThinkingPart)]
    said = [p for p in reply.parts if not isinstance(p, ai.ToolCallPart | ai.ThinkingPart)]
    return said, calls, thoughts


def _request_item(part: ai.ModelRequestPart) -> Json:
    if isinstance(part, ai.ToolReturnPart):
        content = [
            text_block(part.model_response_str(wrap_if_error=False)),
            *map(_block, part.files),
        ]
        failed = {} if part.outcome == "success" else {"is_error": True}
        return {"role": "tool", "tool_call_id": part.tool_call_id, "content": content, **failed}
    if isinstance(part, ai.UserPromptPart):
        return {"role": "user", "content": [_block(each) for each in _prompt(part)]}
    if isinstance(part, ai.RetryPromptPart) and part.tool_name:
        failure = {"tool_call_id": part.tool_call_id, "is_error": True}
        return {"role": "tool", "content": part.model_response(), **failure}
    if isinstance(part, ai.RetryPromptPart | ai.RetryFeedbackPart):
        return {"role": "user", "content": part.model_response()}
    spoken = isinstance(part, ai.SpeechPart | ai.CompactionPart)
    return {"role": "user" if spoken else "system", "content": [_block(part)]}


def _prompt(part: ai.UserPromptPart) -> Sequence[ai.UserContent]:
    return [part.content] if isinstance(part.content, str) else part.content


def _block(value: Any) -> Json:
    if isinstance(value, ai.FilePart):
        value = value.content
    if isinstance(value, ai.BinaryContent):
        return chat_media(value.media_type, value.base64)
    if isinstance(value, ai.FileUrl):
        return chat_media(str(getattr(value, "kind", "")), value.url)
    if isinstance(value, ai.UploadedFile):
        return chat_media(value.media_type, value.file_id)
    kind = getattr(value, "part_kind", "")
    lasting = kind == "compaction" or kind.endswith(("-delta", "-baseline"))
    text = getattr(value, "content", value)
    if isinstance(text, str) and not (lasting or kind.startswith("builtin")):
        return text_block(text)
    fields = to_jsonable_python(value, exclude=set(_UNSENT), bytes_mode="base64", fallback=str)
    return {"type": "lasting_record" if lasting else "record", "fields": fields}


def _written(message: Message) -> Any:
    if message.results:
        result = message.results[0]
        return ai.ToolReturnPart(result.name, result.text, result.call_id)
    if message.role == "assistant":
        return ai.ModelResponse([ai.TextPart(message.text)])
    return (ai.SystemPromptPart if message.role == "system" else ai.UserPromptPart)(message.text)


def _rewritten(piece: Any, row: Row) -> Any:
    if isinstance(piece, ai.ModelResponse):
        return _rewritten_reply(piece, row)
    if row.message.results:
        result = row.message.results[0]
        if 0 not in row.edits:
            return replace(piece, tool_call_id=result.call_id)
        # A plain part, since the typed kinds expect their content in a shape of their own.
        failed = bool(result.error)
        return ai.ToolReturnPart(
            piece.tool_name, result.text, result.call_id, outcome="failed" if failed else "success"
        )
    if isinstance(piece, ai.UserPromptPart) and not isinstance(piece.content, str):
        edited = (row.edits.get(number, each) for number, each in enumerate(piece.content))
        return replace(piece, content=[each for each in edited if each is not None])
    return _written(row.message) if row.edits else piece


def _rewritten_reply(reply: ai.ModelResponse, row: Row) -> ai.ModelResponse:
    said, calls, _ = _sorted(reply)
    numbers = {id(part): number for number, part in enumerate(said + calls)}
    parts: list[Any] = []
    part: Any
    for part in reply.parts:
        number = numbers.get(id(part), -1)
        text = row.edits.get(number, "")
        if text is None or (row.stripped and isinstance(part, ai.ThinkingPart)):
            continue
        if isinstance(part, ai.ToolCallPart):
            call_id = row.new_ids.get(number, part.tool_call_id)
            arguments: Any = text or part.args
            part = replace(part, tool_call_id=call_id, args=arguments)
        elif text:
            part = (
                replace(part, content=text) if isinstance(part, ai.TextPart) else ai.TextPart(text)
            )
        parts.append(part)
    return replace(reply, parts=parts)
