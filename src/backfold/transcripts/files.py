"""From a path to JSON records: one for a document, one a line, or one an element of a list."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from backfold.core.errors import FormatError, LimitError
from backfold.core.limits import MAX_BODY_BYTES, MAX_DEPTH, MAX_MESSAGES
from backfold.core.messages import Json

MAX_MARKS = 100 * MAX_MESSAGES
"""Commas, opening brackets and line ends. Each can cost an object, so bytes alone cap no memory."""
CHUNK, PIECE = 2**20, 2**12
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_ASTRAL = re.compile(r"[^\0-\uffff]+")
_GAP = re.compile(r"(?:\s++|//[^\n]*+)*+")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class Source:
    """What an importer is given."""

    records: list[Json]
    path: Path | None = None
    """For formats that keep more in files beside this one."""
    notes: list[str] = field(default_factory=list)

    @property
    def first(self) -> Json:
        return self.records[0]

    @property
    def only(self) -> Json:
        """The one record of a format that holds a whole conversation in each."""
        if len(self.records) > 1:
            raise FormatError(
                f"it holds {len(self.records):,} conversations. Put the one you want in a file "
                "of its own."
            )
        return self.first


def read(path: Path | None) -> Source:
    """The records in a file, gzipped or not, or on standard input."""
    notes: list[str] = []
    try:
        values = _values("".join(_pieces(_contents(path))), notes)
    except UnicodeError as error:
        raise FormatError(f"it is not Unicode text ({error}). Save it as UTF-8.") from None
    except RecursionError:
        raise too_deep() from None
    records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    if not records:
        raise FormatError("it is empty. Give a file that holds a conversation.")
    return Source(records, path, notes)


def beside(path: Path) -> Json:
    """The document in a file that belongs with another; empty if there is no such file."""
    try:
        return read(path).first if path.exists() else {}
    except FormatError as error:
        raise FormatError(f"in {path.name}, {error}") from None


def too_deep() -> LimitError:
    return LimitError(f"it is nested over {MAX_DEPTH} levels deep. Flatten it.")


def check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise LimitError(
            f"it holds over {MAX_BODY_BYTES // 2**20} MiB. Keep only the part that you need."
        )


def _contents(path: Path | None) -> bytes:
    if path is not None:
        check_size(path.stat().st_size)
    with path.open("rb") if path else nullcontext(sys.stdin.buffer) as stream:
        data = _drained(stream)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _drained(gzip.GzipFile(fileobj=io.BytesIO(data)))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise FormatError(f"its gzip data is damaged ({error}). Copy it again.") from None
    if len(data) > MAX_MARKS and sum(map(data.count, b",[{\n\r")) > MAX_MARKS:
        raise LimitError(
            f"it holds over {MAX_MARKS:,} JSON values and lines. Keep only the part that you need."
        )
    return data


def _drained(stream: Any) -> bytes:
    buffer = io.BytesIO()
    while chunk := stream.read(CHUNK):
        check_size(buffer.tell() + len(chunk))
        buffer.write(chunk)
    return buffer.getvalue()


def _pieces(data: bytes) -> list[str]:
    """The text, with wide characters as JSON escapes, since one emoji would quadruple its memory.

    The decoder is never told that the text has ended, so a half-written character is left out.
    """
    decoder = codecs.getincrementaldecoder(json.detect_encoding(data))()
    pieces = []
    for start in range(0, len(data), PIECE):
        if not (piece := decoder.decode(data[start : start + PIECE])).isascii():
            wide = _NOT_ASCII if len(piece) > 0.9 * PIECE else _ASTRAL
            piece = wide.sub(lambda run: json.dumps(run[0])[1:-1], piece)
        pieces.append(piece)
    return pieces


def _values(text: str, notes: list[str]) -> list[Any]:
    """One JSON value after another, whether each has a line or is indented over many."""
    values: list[Any] = []
    at = 0
    while (gap := _GAP.match(text, at)) and (start := gap.end()) < len(text):
        try:
            value, at = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            line = text.count("\n", 0, start) + 1 if values else error.lineno
            if not (values and _is_unfinished(text[start:], error.pos - start)):
                raise FormatError(
                    f"line {line:,} is not valid JSON ({error.msg.removesuffix(' at')}). Mend "
                    "that line or, if the file was being written, try again."
                ) from None
            notes.append(f"Line {line:,} is unfinished and was left out.")
            break
        except ValueError as error:
            raise FormatError(f"it holds a vast number ({error}). Make it a string.") from None
        values.append(value)
    return values


def _is_unfinished(rest: str, fault: int) -> bool:
    """Whether this is a last line that stops short. One that is wrong before its end is not."""
    line = rest.rstrip()
    return "\n" not in line and ("\n" not in rest or fault >= len(line))
