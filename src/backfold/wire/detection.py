"""Telling the formats apart by what only one of them has."""

from backfold.core.messages import Json

_BLOCKS = {
    **dict.fromkeys(("tool_use", "tool_result", "redacted_thinking", "image"), "anthropic"),
    **dict.fromkeys(("image_url", "input_audio"), "chat"),
    **dict.fromkeys(("input_text", "output_text", "input_image"), "responses"),
}


def format_of_item(item: object) -> str | None:
    """The format that a message must be in; `None` if several could hold it."""
    if not isinstance(item, dict):
        return None
    if "parts" in item and "content" not in item:
        return "gemini"
    if "type" in item and "role" not in item and "content" not in item:
        return "responses"
    if item.get("role") == "tool" or item.get("tool_calls"):
        return "chat"
    content = item.get("content")
    blocks = content if isinstance(content, list) else []
    kinds = (str(block.get("type")) for block in blocks if isinstance(block, dict))
    return next((_BLOCKS[kind] for kind in kinds if kind in _BLOCKS), None)


def format_of_envelope(body: Json) -> str | None:
    """The format that a request must be in, going by all but its messages."""
    if "messages" in body:
        tools = body.get("tools")
        tool = tools[0] if isinstance(tools, list) and tools and isinstance(tools[0], dict) else {}
        if "function" in tool:
            return "chat"
        return "anthropic" if body.get("system") or "input_schema" in tool else None
    return "gemini" if "contents" in body else "responses" if "input" in body else None


def detect(body: Json) -> str:
    """The format of a request. Plain text messages, which fit several, count as `chat`."""
    items = body.get("messages")
    clues = map(format_of_item, items if isinstance(items, list) else [])
    return format_of_envelope(body) or next(filter(None, clues), "chat")
