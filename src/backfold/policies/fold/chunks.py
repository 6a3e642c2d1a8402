"""Cutting a text into the chunks among which the working set chooses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from backfold.core.messages import to_bytes
from backfold.core.secrets import masked
from backfold.core.tokens import estimate

CHUNK_CHARS = 360
MAX_SOURCE_CHARS = 400_000
"""Of a longer text, only the two ends are considered."""
TELLING_CHARS = 20
"""A shorter line, such as a closing brace, says nothing by being seen again."""

_ENVELOPE = re.compile(
    r"(?:(?:Chunk ID|Exit code|Wall time|Process|Original token|Total output).{0,60}\n)+Output:\n"
    r"|<returncode>.{0,20}\n<output>\n|<path>.{0,999}\n<type>.{0,20}\n<content>\n"
)
_NUMBER = re.compile(r"^ {0,8}(\d{1,7})(?:→|\t|[:.|] ?| \| ?)", re.MULTILINE)
_WORD_BYTES = bytes(
    byte if byte < 128 and (chr(byte).isalnum() or chr(byte) in "_-") else 32 for byte in range(256)
)
_MARKS = re.compile(
    r"^(?:- To )?\[\d[^\]\n]{0,60}\][ :(]{1,2}(?:m\w{12}\): )?|^- | → .*", re.MULTILINE
)
_DISTINCTIVE = re.compile(r"[_\d-]|[a-z][A-Z]")


@dataclass(slots=True, eq=False)
class Chunk:
    """A few lines of a source."""

    start: int
    """Its place in the source. Chunks that adjoin can be shown as one excerpt."""
    text: str
    line: int
    """The number of its first line in the file; 0 if that is not known."""
    tokens: int = field(init=False)
    lines: tuple[int, ...] = field(init=False)
    """Hashes of its telling lines."""
    names: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        self.tokens = estimate(self.text)
        self.lines = tuple(_telling_lines(self.text))
        self.names = tuple(names_in(self.text))

    @property
    def stop(self) -> int:
        return self.start + len(self.text)

    def cut(self, start: int, stop: int) -> "Chunk":
        """The part between two places in the source."""
        first, last = max(0, start - self.start), stop - self.start
        line = self.line and self.line + self.text.count("\n", 0, first)
        return Chunk(self.start + first, self.text[first:last], line)


@dataclass(slots=True)
class Shown:
    """What the request already holds."""

    lines: set[int]
    names: set[str]

    @classmethod
    def in_text(cls, text: str) -> "Shown":
        # The brief and the ledger put a mark before what they quote.
        marked = "\n".join(line for line in text.split("\n") if line[:1] in "-[")
        return cls(_telling_lines(f"{text}\n{_MARKS.sub('', marked)}"), set(names_in(text)))

    def add(self, chunk: Chunk) -> None:
        self.lines.update(chunk.lines)
        self.names.update(chunk.names)


def names_in(text: str) -> dict[str, None]:
    """Identifiers, ids and file names, in order: the words that a model could not guess."""
    return dict.fromkeys(filter(None, map(_name, to_bytes(text).translate(_WORD_BYTES).split())))


def _telling_lines(text: str) -> set[int]:
    return {hash(line) for line in map(str.strip, text.split("\n")) if len(line) > TELLING_CHARS}


@lru_cache(maxsize=65_536)
def _name(word: bytes) -> str:
    name = word.decode().strip("-")
    return name if 6 <= len(name) <= 80 and _DISTINCTIVE.search(name) else ""


def chunked(raw: str, first_line: int, *, from_tool: bool) -> list[Chunk]:
    """`raw` without a harness's envelope, line numbers and credentials, in chunks."""
    if len(raw) > MAX_SOURCE_CHARS:
        half = MAX_SOURCE_CHARS // 2
        blocks = [(0, raw[:half]), (0, raw[-half:])]
    elif from_tool:
        text = without_envelope(raw)
        blocks = _numbered_blocks(text) or [(first_line, text)]
    else:
        blocks = [(first_line, raw)]
    chunks, offset = [], 0
    for line, block in blocks:
        for text in _pieces(masked(block)):
            chunks.append(Chunk(offset, text, line))
            offset += len(text)
            line = line and line + text.count("\n")
        offset += 1
    return chunks


def without_envelope(output: str) -> str:
    envelope = _ENVELOPE.match(output)
    text = output[envelope.end() if envelope else 0 :]
    return text.partition("\n<system-reminder>")[0].removesuffix("</output>")


def _numbered_blocks(text: str) -> list[tuple[int, str]]:
    """The runs of consecutively numbered lines, if the text is a numbered listing."""
    if not _NUMBER.search(text, 0, 400):
        return []
    _, *pieces = _NUMBER.split(text)
    numbers, lines = list(map(int, pieces[::2])), pieces[1::2]
    starts = [n for n, number in enumerate(numbers) if not n or number != numbers[n - 1] + 1]
    if len(numbers) < max(4 * len(starts), 0.8 * text.count("\n")):
        return []
    blocks = []
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=True):
        last, _, remark = lines[stop - 1].partition("\n")
        blocks.append((numbers[start], "".join([*lines[start : stop - 1], last])))
        blocks += [(0, remark)] if remark.count("\n") > 3 else []
    return blocks


def _pieces(text: str) -> Iterator[str]:
    """Break at a blank line if one is near, else at a line's end, else between words."""
    at = 0
    while len(text) - at > CHUNK_CHARS * 3 // 2:
        for mark, reach in (("\n\n", 1.5), ("\n", 3), (", ", 2), (" ", 2)):
            least = CHUNK_CHARS // 2 if mark == "\n\n" else CHUNK_CHARS
            found = text.find(mark, at + least, at + int(reach * CHUNK_CHARS))
            if found >= 0:
                stop = found + len(mark)
                break
        else:
            stop = at + 2 * CHUNK_CHARS
        yield text[at:stop]
        at = stop
    if text[at:].strip():
        yield text[at:]
