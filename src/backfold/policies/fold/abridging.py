"""Making one text shorter without hiding that it was, or where the rest is."""

import re
from collections.abc import Sequence

from backfold.core.tokens import Counter, estimate

ALARM = re.compile(r"error|fail|fatal|panic|exception|traceback|denied|assert", re.IGNORECASE)
ANNOUNCED = re.compile(r"ERR|FAIL|FATAL|[Ee]rror(?: TS\d+|\[\w+\])?:|Exception:|panic:|fatal:|^E  ")
"""An error is announced in capitals or before a colon. Other mentions are often just names."""
MAX_LINE_CHARS = 240
MAX_NOTABLE = 2_000
GAP_CHARS = 40


def shortened(
    text: str, where: str, tokens: int, notable: re.Pattern[str] = ALARM, count: Counter = estimate
) -> str:
    """`text` within `tokens`: its address first, then its head, its notable lines and its end."""
    size = count(text)
    if size <= tokens:
        return text
    lead = f"[Shortened from {len(text):,} characters. The whole is archived as {where}.]"
    lead = lead if where else "[Shortened.]"
    chars = len(text) * (tokens - count(lead)) // size
    while chars > 80:
        candidate = f"{lead}\n{_abridged(text, chars, notable)}"
        if (size := count(candidate)) <= tokens:
            return candidate
        chars = int(chars * 0.95 * tokens / size)
    return f"[Archived as {where}.]"


def notable_lines(
    text: str, notable: re.Pattern[str], chars: int, start: int = 0, stop: int | None = None
) -> list[tuple[int, int]]:
    """Spans of distinct lines that match, within `chars` in all, in order."""
    stop = len(text) if stop is None else stop
    spans: dict[str, tuple[int, int]] = {}
    while len(spans) < MAX_NOTABLE and (match := notable.search(text, start, stop)):
        floor = max(start, match.start() - MAX_LINE_CHARS // 2)
        begin = text.rfind("\n", floor, match.start()) + 1 or floor
        ceiling = min(stop, begin + MAX_LINE_CHARS)
        start = end if (end := text.find("\n", match.end(), ceiling)) >= 0 else ceiling
        spans.setdefault(re.sub(r"\d+", "", text[begin:start]), (begin, start))
    chosen = []
    for line in sorted(spans, key=lambda line: not ANNOUNCED.search(line)):
        begin, end = spans[line]
        if end - begin + GAP_CHARS <= chars:
            chars -= end - begin + GAP_CHARS
            chosen.append((begin, end))
    return sorted(chosen)


def level(sizes: Sequence[int], total: int) -> int:
    """The highest cap on `sizes` that keeps their sum within `total`."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > total:
            return total // (len(sizes) - done)
        total -= size
    return max(sizes, default=0)


def _abridged(text: str, chars: int, notable: re.Pattern[str]) -> str:
    head, end = chars * 3 // 10, len(text) - chars * 3 // 10
    middle = notable_lines(text, notable, chars * 2 // 5, head, end)
    spare = (chars * 2 // 5 - sum(stop - start + GAP_CHARS for start, stop in middle)) // 2
    head = min(head + spare, middle[0][0] if middle else end)
    end = max(end - spare, middle[-1][1] if middle else head)
    # Whole lines read better, unless the lines are enormous.
    head = max(text.rfind("\n", head * 3 // 4, head), 0) or head
    end = text.find("\n", end, end + (len(text) - end) // 4) + 1 or end
    pieces, shown = [text[:head]], head
    for start, stop in (*middle, (end, len(text))):
        if text[shown:start].strip():
            pieces.append(f"[… characters {shown}-{start} left out …]")
        pieces.append(text[start:stop])
        shown = stop
    return "\n".join(pieces)
