"""Text, images and documents as Chat Completions blocks, however an agent spells them."""

from collections.abc import Iterator
from typing import Any

from backfold.core.messages import Json, to_json
from backfold.wire.base import text_block, text_of

_MIME_KEYS = ("media_type", "mimeType", "mediaType", "mime_type", "mime")
_NOT_CONTENT = frozenset(
    {"thinking", "redacted_thinking", "reasoning", "tool_use", "toolCall", "tool_call"}
    | {"tool_result", "function_call"}
)


def blocks(content: Any) -> list[Json]:
    """Calls, results and reasoning are left to the importer. What is unknown stays, as JSON."""
    listed = content if isinstance(content, list) else [content]
    return [block for each in listed if each for block in _converted(each)]


def text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in blocks(content) if "text" in block)


def media(content: Any) -> list[Json]:
    return [block for block in blocks(content) if "text" not in block]


def of_type(content: Any, *kinds: str) -> list[Json]:
    listed = content if isinstance(content, list) else []
    return [block for block in listed if isinstance(block, dict) and block.get("type") in kinds]


def thinking(content: Any) -> str:
    found = of_type(content, "thinking", "reasoning")
    texts = (
        block.get(block["type"]) or block.get("text") or block.get("summary") for block in found
    )
    return "\n".join(filter(None, map(text, texts)))


def _converted(block: Any) -> Iterator[Json]:
    if not isinstance(block, dict):
        yield text_block(block if isinstance(block, str) else to_json(block))
    elif block.get("type") in _NOT_CONTENT:
        return
    elif "text" in block and isinstance(block["text"], str | None):
        yield from [text_block(block["text"])] if block["text"] else []
    elif block.get("type") == "file" and isinstance(block.get("content"), str):
        yield text_block(f"[{block.get('path')}]\n{block['content']}")
    else:
        yield from _media(block) or [text_block(to_json(block))]


def _media(block: Json) -> list[Json]:
    inner = block.get("source") if block.get("type") in ("image", "document") else None
    inner = inner or block.get("inlineData") or block.get("image_url") or block
    if isinstance(inner, str):
        return [_image(inner)]
    if not isinstance(inner, dict):
        return []
    if "image_urls" in inner:
        return [_image(url) for url in inner["image_urls"]]
    mime = next((str(inner[key]) for key in _MIME_KEYS if inner.get(key)), "")
    data = inner.get("data") or inner.get("base64")
    url = f"data:{mime};base64,{data}" if mime and data else inner.get("url") or inner.get("uri")
    if url and (mime.startswith("image/") or "image" in str(block.get("type"))):
        return [_image(url)]
    is_document = url and mime == "application/pdf"
    return [{"type": "file", "file": {"file_data": url}}] if is_document else []


def _image(url: object) -> Json:
    return {"type": "image_url", "image_url": {"url": text_of(url, "url")}}
