"""JSON at four times the standard library's speed.

msgspec refuses lone surrogates and numbers such as 1e400, which real clients send. The standard
library takes over for those bodies, and writes the same layout.
"""

import json
from typing import Any

import msgspec

from backfold.core.errors import LimitError
from backfold.core.limits import MAX_DEPTH
from backfold.core.messages import Json, to_json

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def decode(data: bytes) -> tuple[Any, bool]:
    """The value, and whether it is plain enough for msgspec. Raises `ValueError`."""
    try:
        try:
            return _decode(data), True
        except ValueError:
            return json.loads(data), False
    except RecursionError:
        raise LimitError(f"The JSON is nested over {MAX_DEPTH} levels deep. Flatten it.") from None


def decode_object(data: bytes) -> Json | None:
    """The JSON object in `data`, if that is what it holds."""
    try:
        value = decode(data)[0]
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def encode(value: object, plain: bool = True) -> bytes:
    try:
        if plain:
            return _encode(value)
    except UnicodeEncodeError:
        pass
    return to_json(value).encode(errors="backslashreplace")
