"""A tool's streamed output, as a message for the archive and a short stand-in for the model."""

from codecs import getincrementaldecoder
from collections.abc import Iterable

from backfold.core.archive import address
from backfold.core.errors import LimitError
from backfold.core.history import message_id
from backfold.core.messages import Message, Result
from backfold.wire import wire_format

MAX_SPILL_CHARS = 64_000_000


def gathered(output: str | bytes | Iterable[str | bytes]) -> str:
    """Bytes are read as UTF-8, whose characters may straddle chunks. Others become escapes."""
    decode = getincrementaldecoder("utf-8")("backslashreplace").decode
    pieces, size = [], 0
    for chunk in [output] if isinstance(output, str | bytes) else output:
        pieces.append(chunk if isinstance(chunk, str) else decode(chunk))
        size += len(pieces[-1])
        if size > MAX_SPILL_CHARS:
            raise LimitError(
                f"The output is over {MAX_SPILL_CHARS:,} characters. Write it to a file instead."
            )
    return "".join(pieces) + decode(b"", True)


def as_message(text: str) -> Message:
    message = Message("tool", (Result("", text),))
    message.id, message.item = message_id("spill", message), wire_format("chat").write(message)
    return message


def stand_in(message: Message, keep: int) -> str:
    """The address leads, because whatever shortens a result later keeps its start."""
    text = message.parts[0].text
    start, stop = keep // 3, len(text) - (keep - keep // 3)
    start = text.rfind("\n", start // 2, start) + 1 or start
    stop = text.find("\n", stop, stop + keep // 4) + 1 or stop
    return (
        f"[The whole output, {len(text):,} characters, is archived as {address(message)}.]\n"
        f"{text[:start].removesuffix(chr(10))}\n"
        f"[Characters {start}-{stop} are left out.]\n{text[stop:]}"
    )
