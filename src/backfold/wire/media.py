"""What images, documents and sounds cost, going by their headers."""

import binascii
import io
import re
import struct
from collections.abc import Callable
from math import ceil, sqrt

from backfold.core.messages import Media
from backfold.core.tokens import estimate

HEADER_CHARS = 400_000
MAX_ID_CHARS = 64
"""Anything shorter is a file id, which can look like base64."""
UNKNOWN_IMAGE = (1_500, 1_500)
PAGE_TOKENS = 3_000
BYTES_PER_PAGE = 100_000
AUDIO_CHARS_PER_TOKEN = 600
_PDF_PAGE = re.compile(rb"/Type ?/Page\b")


def image(source: str, price: Callable[[int, int], int]) -> Media:
    """`source` is a URL, a data URL or base64. `price` gives tokens for a width and a height."""
    import imagesize

    try:
        width, height = imagesize.get(io.BytesIO(_decoded(source[:HEADER_CHARS])))
    except (ValueError, struct.error):
        width = height = 0
    if min(width, height) <= 0:
        return Media("image", source, price(*UNKNOWN_IMAGE))
    return Media("image", source, price(width, height), max(width, height))


def openai_image(source: str, detail: object = None) -> Media:
    """Priced as on the newer models, which charge most."""
    most = 256 if detail == "low" else 2_500 if detail == "high" else 10_000

    def price(width: int, height: int) -> int:
        return ceil(1.2 * patches(width, height, size=32, longest=6_000, most=most))

    return image(source, price)


def patches(width: int, height: int, *, size: int, longest: int, most: int) -> int:
    """How many square patches cover an image that is first scaled down to the given limits."""
    scale = min(1.0, longest / max(width, height), size * sqrt(most / (width * height)))
    return min(most, ceil(width * scale / size) * ceil(height * scale / size))


def document(source: str) -> Media:
    data = _decoded(source)
    if data and not data.startswith(b"%PDF") and b"\0" not in data[:HEADER_CHARS]:
        return Media("document", source, estimate(data.decode(errors="replace")))
    pages = len(_PDF_PAGE.findall(data)) or 1 + len(data) // BYTES_PER_PAGE
    return Media("document", source, pages * PAGE_TOKENS)


def audio(source: str) -> Media:
    return Media("audio", source, 100 + len(source) // AUDIO_CHARS_PER_TOKEN)


def _decoded(source: str) -> bytes:
    data = source.partition(",")[2] if source.startswith("data:") else source
    if len(data) < MAX_ID_CHARS:
        return b""
    data = data.replace("-", "+").replace("_", "/")  # Google's SDK writes URL-safe base64.
    try:
        return binascii.a2b_base64(data[: len(data) // 4 * 4], strict_mode=True)
    except ValueError:  # A URL.
        return b""
