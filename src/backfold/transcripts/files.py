"""From a path to JSON records: one for a document, one a line, or one an element of a list."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from backfold.core.errors import FormatError, LimitError
from backfold.core.limits import MAX_BODY_BYTES, MAX_DEPTH, MAX_MESSAGES
from backfold.core.messages import Json

MAX_MARKS = 100 * MAX_MESSAGES
"""Commas, opening brackets and line ends. Each can cost an object, so bytes alone cap no memory."""
CHUNK = 2**20
_SPACE = re.compile(r"\s*")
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
        values = _values(path, notes)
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


def _values(path: Path | None, notes: list[str]) -> list[Any]:
    raw = io.BytesIO(_contents(path))
    stream = io.TextIOWrapper(raw, json.detect_encoding(raw.getvalue()))
    lines = _lines(stream, notes)
    values = []
    for number, line in lines:
        try:
            values.append(json.loads(line))
        except ValueError as error:
            if not values:  # Not a record a line, so indented JSON.
                stream.seek(0)
                with stream:
                    text = stream.read()
                return list(_documents(text))
            if next(lines, None):
                raise _not_json(error, number) from None
            notes.append(f"Line {number:,} is unfinished and was left out.")
    return values


def _lines(stream: io.TextIOWrapper, notes: list[str]) -> Iterator[tuple[int, str]]:
    number = 0
    try:
        for number, line in enumerate(stream, 1):
            if not (line.isspace() or line.startswith("//")):
                yield number, line
    except UnicodeDecodeError as error:
        if not number or error.reason not in ("unexpected end of data", "truncated data"):
            raise
        notes.append(f"Line {number + 1:,} is unfinished and was left out.")


def _documents(text: str) -> Iterator[Any]:
    at = 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        try:
            value, at = _DECODER.raw_decode(text, space.end())
        except ValueError as error:
            raise _not_json(error, getattr(error, "lineno", 1)) from None
        yield value


def _not_json(error: ValueError, line: int) -> FormatError:
    problem = str(error)
    if isinstance(error, json.JSONDecodeError):
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno:,}"
    return FormatError(
        f"line {line:,} is not valid JSON ({problem}). Mend that line or, if the file was "
        "being written, try again."
    )
