"""Pi, OpenCode and Cline measure and cut strings as JavaScript does, in UTF-16 units."""

from backfold.core.messages import Call, to_json

RESULT_CHARS = 2_000
"""How much of a tool result any of the three shows its summariser."""


def length(text: str) -> int:
    return len(text) if text.isascii() else len(units(text)) // 2


def head(text: str, chars: int) -> str:
    """Half of a pair becomes U+FFFD, since providers refuse a lone surrogate."""
    text = text[:chars]
    return text if text.isascii() else units(text)[: 2 * chars].decode("utf-16-be", "replace")


def units(text: str) -> bytes:
    """Also the key by which JavaScript sorts."""
    return text.encode("utf-16-be", "surrogatepass")


def json_length(value: object) -> int:
    return length(to_json(value))


def signature(call: Call) -> str:
    """`name(key=value, key=value)`, never shortened."""
    arguments = ", ".join(f"{key}={to_json(value)}" for key, value in call.arguments.items())
    return f"{call.name}({arguments})"
