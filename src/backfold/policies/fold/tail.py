"""The tail: the newest steps, as they were. Only the very newest is ever shortened."""

from backfold.core.archive import address, pieces
from backfold.core.budgets import Budgets
from backfold.core.messages import Call, Media, Message, Opaque, Part, Result, step_start
from backfold.core.policy import Situation
from backfold.core.rows import Row, kept
from backfold.core.tokens import Meter
from backfold.core.view import Load
from backfold.policies.fold.abridging import error_lines, level, shortened
from backfold.policies.fold.wording import remarks

STUB_TOKENS = 24
"""What a part costs once nothing is left of it but its address."""
MAX_ROWS = 5_000


def newest_steps(situation: Situation, tokens: int) -> list[Row]:
    """The newest step, and as many before it as `tokens` allows."""
    rows = _recent_rows(situation)
    messages = [row.message for row in rows]
    starts = [step_start(messages, len(messages) - 1)]
    while starts[-1] and messages[starts[-1]].role == "system":
        starts.append(step_start(messages, starts.pop() - 1))
    used = sum(map(situation.meter.message, messages[starts[0] :]))
    while starts[-1]:
        start = step_start(messages, starts[-1] - 1)
        used += sum(map(situation.meter.message, messages[start : starts[-1]]))
        if used > tokens:
            break
        starts.append(start)
    # Opening on a reply spares merging the fold into one of the user's messages.
    return rows[next((s for s in reversed(starts) if messages[s].role == "assistant"), starts[0]) :]


def fitted(rows: list[Row], tokens: int, meter: Meter) -> list[Row]:
    """The rows within `tokens`, the largest parts shortened first; none if that cannot be done.

    Calls are never shortened: a model that sees abridged arguments as its own imitates them.
    """
    excess = sum(meter.message(row.message) for row in rows) - tokens
    if excess <= 0:
        return rows
    sizes = {
        (position, number): _size(part, meter)
        for position, row in enumerate(rows)
        for number, part in enumerate(row.message.parts)
        if not (row.spliced or isinstance(part, Call))
        and not (isinstance(part, Opaque) and row.message.role != "user")
    }
    most = level(list(sizes.values()), sum(sizes.values()) - excess)
    if most < STUB_TOKENS * meter.scale:
        return []
    rows = list(rows)
    for (position, number), size in sizes.items():
        if size > most:
            row = rows[position]
            text = _within(row.source, number, most, meter)
            rows[position] = row.edited({number: text}, "too large for the request")
    return rows


def lightened(rows: list[Row], budgets: Budgets, meter: Meter) -> list[Row]:
    """The rows with their oldest media archived, until they are well inside the byte limits."""
    load = Load().plus(rows, meter.count)
    if not load.too_heavy(budgets):
        return rows
    chars, count = load.chars, len(load.media)
    most_media = min(budgets.max_media, budgets.max_media_if_large)
    rows = list(rows)
    for position, row in enumerate(rows):
        for number, part in enumerate(row.message.parts):
            light = 2 * chars <= budgets.max_chars and 2 * count <= most_media
            last_and_fits = count == 1 and chars <= budgets.max_chars * 0.9
            if light or last_and_fits or not (media := _media(part)):
                continue
            stub = _media_stub(row.source, media)
            text = f"{part.text}\n{stub}".lstrip("\n") if isinstance(part, Result) else stub
            rows[position] = rows[position].edited({number: text}, "too many bytes of media")
            chars, count = chars - sum(len(each.text) for each in media), count - len(media)
    return rows


def _recent_rows(situation: Situation) -> list[Row]:
    """The newest originals, with any hidden recall exchanges where the view has them."""
    history, view = situation.history, situation.rows
    if not any(row.spliced for row in view):
        start = max(0, len(history) - min(MAX_ROWS, len(view) + 100))
        return kept(history, step_start(history, start))
    notes = [n for n, row in enumerate(view) if row.index is None and not row.spliced]
    rows = view[notes[-1] + 1 if notes else 0 :] or kept(
        history, step_start(history, -1 + len(history))
    )
    return [row if row.index is None else Row(row.source, row.index) for row in rows]


def _within(message: Message, number: int, tokens: int, meter: Meter) -> str:
    part, where = message.parts[number], address(message, number)
    stubs = [_media_stub(message, media)] if (media := _media(part)) else []
    if isinstance(part, Media):
        return stubs[0]
    pick = error_lines if isinstance(part, Result) else remarks
    text = shortened(part.text, where, tokens - STUB_TOKENS * len(stubs), pick, meter.text)
    return "\n".join([text, *stubs])


def _size(part: Part, meter: Meter) -> int:
    if isinstance(part, Media | Opaque):
        return int(part.tokens * meter.scale)
    return meter.text(part.text) + int(sum(media.tokens for media in _media(part)) * meter.scale)


def _media(part: Part) -> tuple[Media, ...]:
    if isinstance(part, Result):
        return part.media
    return (part,) if isinstance(part, Media) else ()


def _media_stub(message: Message, media: tuple[Media, ...]) -> str:
    first, last = (address(message, pieces(message).index(media[n])) for n in (0, -1))
    if first == last:
        return f"[The {media[0].kind} here was archived as {first}.]"
    return f"[The {len(media)} attachments here were archived as {first} to {last}.]"
