"""Server-sent events, read so that those we do not change go on as their original bytes."""

from codecs import BOM_UTF8
from typing import NamedTuple

from backfold.core.messages import Json
from backfold.proxy.codec import decode_object, encode

_BLANK = frozenset((b"\n", b"\r\n", b"\r"))


class Event(NamedTuple):
    raw: bytes
    data: Json | None
    """`None` unless it carries a JSON object."""
    idle: bool = False
    """It carries nothing: a comment that keeps the connection alive, say."""


class EventReader:
    """Takes a stream in chunks that may end anywhere. Its time is linear in their total size."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._unended: list[bytes] = []

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes. An empty one ends the stream."""
        self._unended.append(chunk)
        if chunk and b"\n" not in chunk and b"\r" not in chunk:
            return []
        lines = b"".join(self._unended).splitlines(keepends=True)
        # A final CR may yet turn out to be half of a CRLF.
        self._unended = [lines.pop()] if chunk and not lines[-1].endswith(b"\n") else []
        events = []
        for line in lines:
            self._lines.append(line)
            if line in _BLANK:
                events.append(self._take())
        return [*events, self._take()] if self._lines and not chunk else events

    def _take(self) -> Event:
        lines, self._lines = self._lines, []
        raw = b"".join(lines)
        lines[0] = lines[0].removeprefix(BOM_UTF8)
        payload = b"".join([line[5:] for line in lines if line.startswith(b"data:")])
        return Event(raw, decode_object(payload)) if payload else Event(raw, None, idle=True)


def frame(data: Json, *, named: bool) -> bytes:
    name = b"event: %s\n" % encode(data.get("type", "")).strip(b'"') if named else b""
    return b"%sdata: %s\n\n" % (name, encode(data))
