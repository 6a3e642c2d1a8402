"""Reading a conversation from a file."""

import gzip
import json
import sys
from dataclasses import dataclass
from pathlib import Path

from backfold.core.errors import FormatError
from backfold.core.messages import Json
from backfold.wire.detection import detect


@dataclass(frozen=True, slots=True)
class Transcript:
    name: str
    format: str
    """The wire format of `body`."""
    body: Json
    """A request that holds the whole main branch, as if it had never been compacted."""


def load(source: str | Path) -> Transcript:
    """Read a request body or a list of messages, gzipped or not. `-` is standard input."""
    try:
        data = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
        document = json.loads(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)
    except (OSError, ValueError) as error:
        raise FormatError(f"{source} cannot be read as JSON: {error}. Check the file.") from None
    body = document if isinstance(document, dict) else {"messages": document}
    return Transcript(Path(source).name, detect(body), body)
