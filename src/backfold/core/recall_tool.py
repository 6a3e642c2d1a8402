"""The tool with which a model reads back what left its context."""

import json
import re
from collections.abc import Callable, Iterable

from backfold.core.archive import (
    Hit,
    as_markdown,
    names_history,
    original,
    page,
    parse_address,
    pieces,
)
from backfold.core.errors import BackfoldError
from backfold.core.limits import MAX_PAGE_CHARS
from backfold.core.messages import Json, Media, Message
from backfold.core.quoting import one_line

NAME = "backfold_recall"
DESCRIPTION = (
    "Read back earlier parts of this conversation that were archived to save space. "
    "Give `address` (such as m3fa9c2d1e07b) to get that text exactly as it was, "
    "or `query` to find where some words occur."
)
PARAMETERS: Json = {
    "type": "object",
    "properties": {
        "address": {"type": "string", "description": "The address to read."},
        "query": {"type": "string", "description": "Words to search for, if you have no address."},
        "offset": {"type": "integer", "description": "Character to start at, to continue a read."},
    },
}
_OFFERED = re.compile(r"backfold.{0,60}recall")


def offered_as(tool_names: Iterable[str]) -> str | None:
    """The name under which a request offers the tool. MCP clients add prefixes of their own."""
    return min((name for name in tool_names if _OFFERED.search(name)), default=None)


def answer(
    arguments: str | Json,
    find: Callable[[str], Message],
    search: Callable[[str], list[Hit]],
    history_of: Callable[[Message], Iterable[Message]],
    page_chars: int = MAX_PAGE_CHARS,
) -> str:
    """The tool's result. A model's mistake is answered in words, never raised.

    `find` takes an id prefix. It and `search` decide how far the model can see.
    """
    try:
        given = json.loads(arguments) if isinstance(arguments, str) else arguments
        address, query = given.get("address"), given.get("query")
        offset = int(given.get("offset") or 0)
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        return (
            "The arguments must be a JSON object with `address` or `query`, and a whole `offset`."
        )
    try:
        if address:
            return _paged(_text(str(address), find, history_of), offset, page_chars)
        if query:
            return _listing(search(str(query)))
    except BackfoldError as error:
        return str(error)
    return "Give `address` to read, or `query` to search."


def _text(
    address: str,
    find: Callable[[str], Message],
    history_of: Callable[[Message], Iterable[Message]],
) -> str:
    prefix, number = parse_address(address)
    message = find(prefix)
    if names_history(address):
        return as_markdown(history_of(message), message)
    text = original(message, number)
    parts = message.parts if number is None else pieces(message)[number : number + 1]
    if any(isinstance(part, Media) for part in parts):
        text = "\n".join(
            f"[{part.kind}: this tool returns only text]" if isinstance(part, Media) else part.text
            for part in parts
        )
    return text


def _paged(text: str, offset: int, page_chars: int) -> str:
    shown = page(text, offset, page_chars)
    end = offset + len(shown)
    if end < len(text):
        return f"{shown}\n[Characters {offset}-{end} of {len(text)}. Continue with offset={end}.]"
    return shown or f"[Nothing there: the text has {len(text)} characters.]"


def _listing(hits: list[Hit]) -> str:
    lines = [f"{h.address} ({h.role}, offset {h.offset}): {one_line(h.snippet, 300)}" for h in hits]
    return "\n".join(lines) or "No match. Every word must occur, so try fewer."
