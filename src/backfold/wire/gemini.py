"""Gemini generateContent: the REST body, or the arguments of the SDK's `generate_content`."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from backfold.core.mend import Grammar
from backfold.core.messages import (
    Call,
    Json,
    Media,
    Message,
    Part,
    Reasoning,
    Result,
    Text,
    to_json,
)
from backfold.core.rows import Row
from backfold.core.tokens import Usage
from backfold.wire import media
from backfold.wire.base import Wire, attribute, opaque, plain, result_of, text_of

IMAGE_TOKENS = 1_120
FOREIGN_SIGNATURE = "skip_thought_signature_validator"
"""What the API takes in place of a signature, which it demands on the calls of the open turn."""


class Gemini(Wire):
    name = "gemini"
    title = "Gemini"
    grammar = Grammar(split_replies=True, one_item_a_side=True)
    items_key = "contents"
    max_chars = 90_000_000
    max_media = 3_000

    def items(self, body: Json) -> object:
        given = body.get("contents")
        if given and isinstance(given, str):
            return [{"role": "user", "parts": [{"text": given}]}]
        return [given] if isinstance(given, dict) else given

    def tools(self, body: Json) -> Any:
        return _setting(body, "tools")

    def _read(self, item: Json) -> Message:
        role = item.get("role") or "user"
        if role not in ("user", "model", "function", "tool"):
            raise TypeError(f"there is no role {role!r}")
        blocks = item["parts"] or []
        seen: dict[str, int] = {}
        parts = tuple(_part(block, seen) for block in blocks if _is_part(block))
        reasoning = tuple(map(_reasoning, filter(_has_reasoning, blocks)))
        whole = len(parts) == len(blocks)
        sound = blocks and (whole or all(_is_part(b) or _has_reasoning(b) for b in blocks))
        flaw = "" if sound else "a message or a part is empty"
        if any(isinstance(part, Result) for part in parts):
            return Message("tool", parts, reasoning, flaw=flaw)
        return Message("assistant" if role == "model" else "user", parts, reasoning, flaw=flaw)

    def write(self, message: Message, asking: Json | None = None) -> Json:
        if not message.results:
            role = "model" if message.role == "assistant" else "user"
            return {"role": role, "parts": [{"text": message.text}]}
        result = message.results[0]
        answer = {"name": result.name, "response": {"output": result.text}}
        if not result.call_id.startswith(f"{result.name}#"):
            answer["id"] = result.call_id
        return {"role": "user", "parts": [{"functionResponse": answer}]}

    def rewrite(self, item: Json, row: Row) -> Json:
        blocks: list[Json] = []
        numbers = iter(range(len(row.source.parts)))
        for block in item["parts"] or ():
            if not _is_part(block):
                if _has_reasoning(block) and not row.stripped:
                    blocks.append(block)
            elif (text := row.edits.get(number := next(numbers), "")) is not None:
                block = _rewritten(block, text) if number in row.edits else block
                blocks.append(_unsigned(block) if row.stripped else block)
        return {**item, "role": "model" if item.get("role") == "model" else "user", "parts": blocks}

    def join(self, items: Sequence[Json]) -> Json:
        return {**items[-1], "parts": [part for item in items for part in item["parts"]]}

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        function = {"name": name, "description": description, "parameters": parameters}
        return {"functionDeclarations": [function]}

    def tool_names(self, tool: Json) -> list[str]:
        functions = field(tool, "functionDeclarations")
        return [str(field(each, "name")) for each in functions] if type(functions) is list else []

    def with_tool(self, body: Json, tool: Json) -> Json:
        """Some endpoints take only one list of functions, so ours joins the caller's."""
        tools = [plain(each) for each in self.tools(body) or ()]
        place = next((n for n, each in enumerate(tools) if self.tool_names(each)), None)
        if place is None:
            tools.append(tool)
        else:
            key = _key(tools[place], "functionDeclarations")
            tools[place] = {**tools[place], key: tools[place][key] + tool["functionDeclarations"]}
        if "config" in body:
            return {**body, "config": {**dict(body["config"] or {}), "tools": tools}}
        return {**body, "tools": tools}

    def usage(self, response: Any) -> Usage | None:
        def count(name: str) -> int:
            found = field(field(response, "usageMetadata"), name)
            return found if type(found) is int and found > 0 else 0

        output = count("candidatesTokenCount") + count("thoughtsTokenCount")
        total = count("promptTokenCount")
        return Usage(total, output, count("cachedContentTokenCount")) if total else None

    def system_field(self, body: Json) -> list[Json]:
        given = _setting(body, "systemInstruction")
        if not given:
            return []
        parts = field(given, "parts") or (given if isinstance(given, list) else [given])
        if isinstance(parts, list):
            return [{"parts": [{"text": p} if isinstance(p, str) else p for p in parts]}]
        return [{"parts": [parts]}]

    def max_output(self, body: Json) -> int | None:
        limit = field(body.get("config") or field(body, "generationConfig"), "maxOutputTokens")
        return limit if type(limit) is int else None

    def held_by_server(self, body: Json) -> bool:
        return bool(_setting(body, "cachedContent"))


@cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def field(value: Any, name: str) -> Any:
    """A field by its camelCase name. The API and the SDK take snake_case too."""
    found = attribute(value, name)
    return attribute(value, _snake(name)) if found is None else found


def _key(holder: Json, name: str) -> str:
    return name if name in holder else _snake(name)


def _setting(body: Json, name: str) -> Any:
    return field(body, name) or field(body.get("config"), name)


def _has_reasoning(block: Json) -> bool:
    return bool(block.get("thought") or field(block, "thoughtSignature"))


def _is_part(block: Json) -> bool:
    filled = (key for key, value in block.items() if value not in (None, ""))
    return not block.get("thought") and any(not key.startswith("thought") for key in filled)


def _reasoning(block: Json) -> Reasoning:
    text = text_of(block.get("text") or "", "text") if block.get("thought") else ""
    return Reasoning(text, len(field(block, "thoughtSignature") or ""))


def _part(block: Json, seen: dict[str, int]) -> Part:
    if block.get("text"):
        return Text(text_of(block["text"], "text"))
    if call := field(block, "functionCall"):
        return Call(_id(call, seen), call["name"], to_json(call.get("args") or {}))
    if answer := field(block, "functionResponse"):
        response = answer.get("response") or {}
        key = _only_text(response)
        content: list[Part] = [Text(response[key] if key else to_json(response))]
        content += (_part(each, {}) for each in answer.get("parts") or ())
        error = True if attribute(response, "error") else None
        return result_of(_id(answer, seen), content, error=error, name=answer["name"])
    if blob := field(block, "inlineData") or field(block, "fileData"):
        return _media(blob)
    return opaque(_unsigned(block))


def _id(function: Json, seen: dict[str, int]) -> str:
    """Ids are optional. Without one, the Nth response of a name answers the Nth call of it."""
    name = text_of(function["name"], "name")
    seen[name] = seen.get(name, 0) + 1
    return str(function.get("id") or f"{name}#{seen[name]}")


def _only_text(response: object) -> str | None:
    """The key of a response that only wraps a text, as in `{"output": "..."}`."""
    if isinstance(response, dict) and [type(each) for each in response.values()] == [str]:
        return str(next(iter(response)))
    return None


def _media(blob: Json) -> Media:
    source = text_of(blob.get("data") or field(blob, "fileUri"), "data")
    match str(field(blob, "mimeType")).partition("/")[0]:
        case "image":
            return Media("image", source, IMAGE_TOKENS)
        case "audio" | "video":
            return media.audio(source)
    return media.document(source)


def _rewritten(block: Json, text: str) -> Json:
    if call := field(block, "functionCall"):
        call["args"] = Call("", "", text).arguments
    elif answer := field(block, "functionResponse"):
        response = answer.get("response")
        key = _only_text(response) or ("error" if attribute(response, "error") else "output")
        answer["response"] = {key: text}
        answer.pop("parts", None)
    elif block.get("text"):
        block["text"] = text
    else:
        return {"text": text, **{k: v for k, v in block.items() if k.startswith("thought")}}
    return block


def _unsigned(block: Json) -> Json:
    bare = {key: value for key, value in block.items() if not key.startswith("thought")}
    if field(block, "functionCall") and field(block, "thoughtSignature"):
        bare[_key(block, "thoughtSignature")] = FOREIGN_SIGNATURE
    return bare
