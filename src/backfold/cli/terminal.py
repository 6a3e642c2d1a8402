"""Writing transcript text where a terminal might obey it."""

import json
import re
import sys

from backfold.core.messages import to_bytes

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot drive the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def print_exactly(text: str) -> None:
    """The very bytes to a pipe or a file; made harmless for a terminal."""
    shown = harmless(text).removesuffix("\n") + "\n" if sys.stdout.isatty() else text
    sys.stdout.buffer.write(to_bytes(shown))
    sys.stdout.buffer.flush()


def print_json(value: object) -> None:
    """JSON in ASCII, which is safe on any terminal and in any locale."""
    print_exactly(json.dumps(value, indent=2 if sys.stdout.isatty() else None) + "\n")
