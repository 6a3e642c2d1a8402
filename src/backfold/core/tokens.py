"""How large is it? An estimate that needs no tokenizer, and its calibration.

Tokenizers split where the kind of character changes, so the estimate counts those changes. It
maps each byte to a bit pattern for its kind and reads the text as one big integer, which keeps
the loops in C. Reported usage then corrects it: see `Meter`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from string import ascii_lowercase, ascii_uppercase, digits
from typing import TypeAlias

from backfold.core.messages import Call, Media, Message, Opaque, Result, to_bytes

Counter: TypeAlias = Callable[[str], int]

BLOCK_CHARS = 2**20
"""The estimate takes several times a text's size in memory, so a long one goes in blocks."""
MESSAGE_FRAME = 4
CALL_FRAME = 4
SEALED_CHARS_PER_TOKEN = 6
"""Encrypted reasoning is about as long as its text, in base64, and stands for that text."""


def _table(default: int, *kinds: tuple[bytes | range, int]) -> bytes:
    codes = {byte: code for members, code in kinds for byte in members}
    return bytes(codes.get(byte, default) for byte in range(256))


_LOWER, _UPPER, _DIGITS = ascii_lowercase.encode(), ascii_uppercase.encode(), digits.encode()
_KINDS = _table(
    8, (b" \t", 0), (_LOWER, 1), (range(128, 256), 1), (_UPPER, 3), (_DIGITS, 4), (b"\r\n", 16)
)
# Five consonants or five odd marks in a row are no word, and tokenizers shred them.
_CLUSTERS = _table(
    2, (_LOWER + _UPPER, 1), (b"aeiouyAEIOUY \t\r\n-=*_#." + _DIGITS, 0), (range(128, 256), 0)
)
_ASCII_AND_CONTINUATIONS = bytes(range(0xC0))
_PER_LEAD_BYTE = (
    (range(0xC0, 0xCE), 1.0),  # accented Latin, phonetics
    (range(0xCE, 0xE0), 0.28),  # Greek, Cyrillic, Hebrew, Arabic
    (range(0xE0, 0xE1), 0.35),  # Indic scripts, Thai
    (range(0xE1, 0xE2), 1.2),  # Vietnamese, Georgian, Ethiopic, Khmer
    (range(0xE2, 0xE3), 0.65),  # punctuation, arrows, box drawing
    (range(0xE3, 0xEE), 0.72),  # Chinese, Japanese, Korean
    (range(0xEE, 0xF0), 0.8),
    (range(0xF0, 0x100), 2.2),  # emoji
)
_SCRIPTS = _table(0, *((leads, n) for n, (leads, _) in enumerate(_PER_LEAD_BYTE)))


def estimate(text: str) -> int:
    """Tokens in `text`, as a modern tokenizer would count them, erring slightly high."""
    if len(text) > BLOCK_CHARS:
        return sum(estimate(text[at : at + BLOCK_CHARS]) for at in range(0, len(text), BLOCK_CHARS))
    data = to_bytes(text)
    kinds = data.translate(_KINDS)
    bits = int.from_bytes(kinds)
    clusters = int.from_bytes(data.translate(_CLUSTERS))
    pairs = clusters & (clusters >> 8)
    tokens = (
        0.051 * len(data)
        + 0.30 * (bits ^ (bits >> 8)).bit_count()
        + 0.2 * kinds.count(b"\0\1")  # However short, a word is a token.
        + 0.38 * kinds.count(4)
        + 0.9 * kinds.count(b"\0\4")  # A space joins the next word, but never a number.
        + 1.11 * kinds.count(b"\1\3")
        + 0.5 * data.count(0x2F)  # The words of a path are rarer than those of prose.
        + 2.2 * data.count(0x1B)  # A terminal's colour code takes four tokens.
        + 1.7 * (pairs & (pairs >> 16) & (clusters >> 32)).bit_count()
    )
    if len(data) != len(text):
        scripts = data.translate(_SCRIPTS, _ASCII_AND_CONTINUATIONS)
        tokens += sum(weight * scripts.count(n) for n, (_, weight) in enumerate(_PER_LEAD_BYTE))
    return ceil(tokens)


def weigh(message: Message, count: Counter) -> int:
    """The uncalibrated size of a message, worked out once."""
    if not message.tokens:
        total = MESSAGE_FRAME
        for part in message.parts:
            total += part.tokens if isinstance(part, Media | Opaque) else count(part.text)
            if isinstance(part, Call):
                total += CALL_FRAME + len(part.name) // 4
            elif isinstance(part, Result):
                total += sum(media.tokens for media in part.media)
        for block in message.reasoning:
            total += max(count(block.text), block.sealed_chars // SEALED_CHARS_PER_TOKEN)
        message.tokens = total
    return message.tokens


@dataclass(frozen=True, slots=True)
class Usage:
    """What a provider reported for one request."""

    input: int
    """All input tokens, cached or not."""
    output: int = 0
    cached: int = 0


@dataclass(frozen=True, slots=True)
class Anchor:
    """An earlier request whose true size is known, and which the present one extends."""

    usage: Usage
    weight: int
    """Its uncalibrated size."""
    length: int
    """How many history messages it stood for."""


@dataclass(frozen=True, slots=True)
class Meter:
    """Turns uncalibrated sizes into one model's tokens."""

    count: Counter = estimate
    scale: float = 1.0
    """Reported tokens for each counted one."""

    @property
    def doubt(self) -> float:
        """By what share a count that no provider has confirmed may fall short."""
        # A low scale may be due to the text so far, and need not hold for the next.
        return max(0.1, 1.05 / self.scale - 1) if self.count is estimate else 0.02

    def text(self, text: str) -> int:
        return ceil(self.scale * self.count(text))

    def message(self, message: Message) -> int:
        return ceil(self.scale * weigh(message, self.count))

    def measure(self, weight: int, anchor: Anchor | None = None) -> tuple[int, int]:
        """A request's likeliest size, and the size that it is safe to plan for."""
        if anchor is None:
            likely = self.scale * weight
            return ceil(likely), ceil(likely * (1 + self.doubt))
        # A few new messages stray further from the average than a whole request does.
        growth = self.scale * (weight - anchor.weight)
        likely = anchor.usage.input + growth
        return ceil(likely), ceil(likely + abs(growth) * min(3 * self.doubt, self.doubt + 0.2))
