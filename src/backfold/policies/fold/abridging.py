"""Making one text shorter without hiding that it was, or where the rest is."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from backfold.core.tokens import Counter, estimate

Span: TypeAlias = tuple[int, int]
Picker: TypeAlias = Callable[[str], Sequence[Span]]
"""Finds the lines of a text that matter most, best first."""

ANNOUNCED = re.compile(r"ERR|FAIL|FATAL|[Ee]rror(?: TS\d+|\[\w+\])?:|Exception:|panic:|fatal:")
"""An error is announced in capitals or before a colon. Other mentions are often just names."""
_ALARMS = (b"err", b"fail", b"fatal", b"panic", b"exception", b"traceback", b"denied", b"assert")
MAX_LINE_CHARS = 240
MAX_LINES_PER_ALARM = 2_000
GAP_CHARS = 40


def error_lines(text: str) -> list[Span]:
    """Distinct lines that speak of an error, those that announce one first."""
    lowered = text.encode("ascii", "replace").lower()  # One byte a character.
    spans: set[Span] = set()
    for alarm in _ALARMS:
        stop = 0
        for _ in range(MAX_LINES_PER_ALARM):
            if (at := lowered.find(alarm, stop)) < 0:
                break
            floor = max(0, at - MAX_LINE_CHARS // 2)
            start = text.rfind("\n", floor, at) + 1 or floor
            end = text.find("\n", at, start + MAX_LINE_CHARS)
            stop = end if end >= 0 else min(len(text), start + MAX_LINE_CHARS)
            if alarm != b"err" or text.startswith("ERR", at) or lowered.startswith(b"error", at):
                spans.add((start, stop))
    distinct: dict[str, Span] = {}
    for start, stop in sorted(spans):
        distinct.setdefault(re.sub(r"\d+", "", text[start:stop]), (start, stop))
    return [distinct[line] for line in sorted(distinct, key=lambda s: not ANNOUNCED.search(s))]


def shortened(
    text: str, where: str, tokens: int, pick: Picker = error_lines, count: Counter = estimate
) -> str:
    """`text` within `tokens`: its address first, then its head, its picked lines and its end."""
    size = count(text)
    if size <= tokens:
        return text
    lead = f"[Shortened from {len(text):,} characters. The whole is archived as {where}.]"
    lead = lead if where else "[Shortened.]"
    chars, picked = len(text) * (tokens - count(lead)) // size, pick(text)
    while chars > 80:
        candidate = f"{lead}\n{_abridged(text, chars, picked)}"
        if (size := count(candidate)) <= tokens:
            return candidate
        chars = int(chars * 0.95 * tokens / size)
    return f"[Archived as {where}.]"


def fitting(best_first: Iterable[Span], chars: int) -> list[Span]:
    """The best spans that `chars` has room for, with a note of the gap before each; in order."""
    chosen = []
    for start, stop in best_first:
        if stop - start + GAP_CHARS <= chars:
            chars -= stop - start + GAP_CHARS
            chosen.append((start, stop))
    return sorted(chosen)


def level(sizes: Sequence[int], total: int) -> int:
    """The highest cap on `sizes` that keeps their sum within `total`."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > total:
            return total // (len(sizes) - done)
        total -= size
    return max(sizes, default=0)


def _abridged(text: str, chars: int, picked: Sequence[Span]) -> str:
    # In little room the picked lines are worth more than the ends.
    spans = fitting(picked, max(chars * 2 // 5, min(chars - GAP_CHARS, 500)))
    ends = (chars - sum(stop - start + GAP_CHARS for start, stop in spans)) // 2
    # Whole lines read better, unless the lines are enormous.
    head = max(text.rfind("\n", ends // 2, ends), 0) or ends
    end = text.find("\n", len(text) - ends, len(text) - ends // 2) + 1 or len(text) - ends
    merged = [[0, head]]
    for start, stop in sorted([*spans, (end, len(text))]):
        if start <= merged[-1][1] + 2:
            merged[-1][1] = max(merged[-1][1], stop)
        else:
            merged.append([start, stop])
    pieces, shown = [], 0
    for start, stop in merged:
        pieces += [f"[… characters {shown}-{start} left out …]"] if start else []
        pieces.append(text[start:stop])
        shown = stop
    return "\n".join(filter(None, pieces))
