"""Showing text as data, inside a message that has more authority than its source had."""

import re

_BACKTICKS = re.compile(r"`{3,}")
_SURROGATE = re.compile("[\ud800-\udfff]")


def fenced(text: str, label: str = "") -> str:
    """`text` in a fence longer than any it holds, so that it cannot end the quotation."""
    longest = max(map(len, _BACKTICKS.findall(text)), default=2) if "```" in text else 2
    fence = "`" * (longest + 1)
    return f"{fence}{label}\n{text}\n{fence}"


def well_formed(text: str) -> str:
    """`text` without lone surrogates, which providers and databases refuse."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def one_line(text: str, limit: int) -> str:
    """`text` on a single line of at most `limit` characters."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"
