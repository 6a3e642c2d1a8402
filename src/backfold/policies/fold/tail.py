"""The tail: the newest steps, as they were. Only the very newest is ever shortened."""

import re
from collections.abc import Sequence

from backfold.core.archive import address
from backfold.core.budgets import Budgets
from backfold.core.history import History
from backfold.core.messages import Call, Media, Opaque, Result, step_start
from backfold.core.rows import Row, kept
from backfold.core.tokens import Meter
from backfold.core.view import Load

STUB_TOKENS = 24
"""What a part costs once nothing is left of it but its address."""
_ALARM = re.compile(r"error|fail|fatal|panic|exception|traceback|denied|assert", re.IGNORECASE)
MAX_ALARM_CHARS = 240


def newest_steps(history: History, tokens: int, meter: Meter) -> int:
    """Where the tail starts: the newest step, and as many before it as `tokens` allows."""
    starts = [step_start(history, len(history) - 1)]
    while starts[-1] and history[starts[-1]].role == "system":
        starts.append(step_start(history, starts.pop() - 1))
    used = sum(map(meter.message, history[starts[0] :]))
    while starts[-1]:
        start = step_start(history, starts[-1] - 1)
        used += sum(map(meter.message, history[start : starts[-1]]))
        if used > tokens:
            break
        starts.append(start)
    # Opening on a reply spares merging the fold into one of the user's messages.
    return next((s for s in reversed(starts) if history[s].role == "assistant"), starts[0])


def fitted(history: History, start: int, tokens: int, meter: Meter) -> list[Row] | None:
    """The tail within `tokens`, its largest parts shortened first; `None` if that cannot be done.

    Calls are never shortened: a model that sees abridged arguments as its own imitates them.
    """
    rows = kept(history, start)
    excess = sum(meter.message(row.message) for row in rows) - tokens
    if excess <= 0:
        return rows
    sizes = {
        (position, number): _size(part, meter)
        for position, row in enumerate(rows)
        for number, part in enumerate(row.message.parts)
        if not isinstance(part, Call)
        and not (isinstance(part, Opaque) and row.message.role != "user")
    }
    level = _level(list(sizes.values()), sum(sizes.values()) - excess)
    if level < STUB_TOKENS * meter.scale:
        return None
    for (position, number), size in sizes.items():
        if size > level:
            row = rows[position]
            part = row.message.parts[number]
            where = address(row.source, number)
            if isinstance(part, Media):
                text = _media_stub(part, where)
            else:
                attached = isinstance(part, Result) and part.media
                text = shortened(part.text, where, level - (STUB_TOKENS if attached else 0), meter)
                text += f"\n{_media_stub(attached[0], where)}" if attached else ""
            rows[position] = row.edited({number: text}, "too large for the request")
    return rows


def lightened(rows: list[Row], budgets: Budgets, meter: Meter) -> list[Row]:
    """The rows with their oldest media archived, until they are well inside the byte limits."""
    load = Load().plus(rows, meter.count)
    if not load.too_heavy(budgets):
        return rows
    chars, count = load.chars, len(load.media)
    rows = list(rows)
    for position, row in enumerate(rows):
        for number, part in enumerate(row.message.parts):
            media = (
                part.media
                if isinstance(part, Result)
                else (part,)
                if isinstance(part, Media)
                else ()
            )
            light = 2 * chars <= budgets.max_chars and 2 * count <= budgets.max_media_if_large
            light = light and 2 * count <= budgets.max_media
            if not media or light or (count == 1 and chars <= budgets.max_chars * 0.9):
                continue
            stub = _media_stub(media[0], address(row.source, number))
            text = f"{part.text}\n{stub}".lstrip("\n") if isinstance(part, Result) else stub
            rows[position] = rows[position].edited({number: text}, "too many bytes of media")
            chars, count = chars - sum(len(each.text) for each in media), count - len(media)
    return rows


def shortened(text: str, where: str, tokens: int, meter: Meter) -> str:
    """`text` within `tokens`: its address first, then its head, its error lines and its end."""
    size = meter.text(text)
    if size <= tokens:
        return text
    lead = f"[Shortened from {len(text):,} characters. The whole is archived as {where}.]"
    chars = len(text) * (tokens - meter.text(lead)) // size
    while chars > 80:
        candidate = f"{lead}\n{_abridged(text, chars)}"
        if (size := meter.text(candidate)) <= tokens:
            return candidate
        chars = int(chars * 0.95 * tokens / size)
    return f"[Archived as {where}.]"


def _abridged(text: str, chars: int) -> str:
    head, end = chars * 2 // 5, len(text) - chars * 2 // 5
    alarms = _alarms(text, head, end, chars // 5)
    spare = (chars // 5 - sum(stop - start + 40 for start, stop in alarms)) // 2
    head = min(head + spare, alarms[0][0] if alarms else end)
    end = max(end - spare, alarms[-1][1] if alarms else head)
    # Whole lines read better, unless the lines are enormous.
    head = max(text.rfind("\n", head * 3 // 4, head), 0) or head
    end = text.find("\n", end, end + (len(text) - end) // 4) + 1 or end
    pieces, shown = [text[:head]], head
    for start, stop in (*alarms, (end, len(text))):
        if start > shown + 1:
            pieces.append(f"[… characters {shown}-{start} left out …]")
        pieces.append(text[start:stop])
        shown = stop
    return "\n".join(pieces)


def _alarms(text: str, start: int, stop: int, chars: int) -> list[tuple[int, int]]:
    """Spans of the distinct lines in `text[start:stop]` that speak of an error."""
    spans: dict[str, tuple[int, int]] = {}
    while match := _ALARM.search(text, start, stop):
        floor = max(start, match.start() - MAX_ALARM_CHARS // 2)
        begin = text.rfind("\n", floor, match.start()) + 1 or floor
        ceiling = min(stop, begin + MAX_ALARM_CHARS)
        start = end if (end := text.find("\n", match.end(), ceiling)) >= 0 else ceiling
        spans.setdefault(re.sub(r"\d+", "", text[begin:start]), (begin, start))
    chosen = []
    # An error is announced in capitals or before a colon; other mentions are often just names.
    for line in sorted(spans, key=lambda line: not re.search(r"ERR|FAIL|FATAL|[Ee]rror:", line)):
        begin, end = spans[line]
        if end - begin + 40 <= chars:
            chars -= end - begin + 40
            chosen.append((begin, end))
    return sorted(chosen)


def _size(part: Result | Media | Opaque | object, meter: Meter) -> int:
    if isinstance(part, Media | Opaque):
        return int(part.tokens * meter.scale)
    media = part.media if isinstance(part, Result) else ()
    return meter.text(getattr(part, "text", "")) + int(sum(m.tokens for m in media) * meter.scale)


def _level(sizes: Sequence[int], total: int) -> int:
    """The highest cap on `sizes` that keeps their sum within `total`."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > total:
            return total // (len(sizes) - done)
        total -= size
    return 0


def _media_stub(media: Media, where: str) -> str:
    return f"[The {media.kind} here was archived as {where}.]"
