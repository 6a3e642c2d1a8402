"""The brief: what the user said, word for word, and what became of each request."""

import re
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass

from backfold.core.quoting import fenced
from backfold.core.secrets import masked
from backfold.core.tokens import estimate
from backfold.policies.fold.abridging import shortened
from backfold.policies.fold.record import Record, Said
from backfold.policies.fold.voices import RULE

SHORT_TOKENS = 700
"""A message up to this size is shown whole or not at all, room allowing."""
ENTRY_FRAME = 5
MAX_WEIGHED = 3_000
_TERM = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]{1,2}|[^\W\d]{2,}")


@dataclass(slots=True, eq=False)
class Entry:
    said: Said
    number: int
    """Its place among the user's messages."""
    times: int
    answered: bool
    live: bool
    shown: str = ""
    tokens: int = 0


@dataclass(frozen=True, slots=True)
class Brief:
    earlier: str
    live: str


def brief(record: Record, before: int, tokens: int, live_tokens: int) -> Brief:
    """`live_tokens` is the most that the newest request may take, on top of `tokens`."""
    entries = _entries(record, before)
    typed = [entry for entry in entries if entry.said.voice == "typed"]
    if typed and typed[-1].live:
        _show(typed[-1], typed[-1].said.text.strip(), live_tokens) or _show(
            typed[-1], shortened(typed[-1].said.words, typed[-1].said.address, live_tokens, RULE)
        )
    rest = [entry for entry in typed if not entry.shown]
    cap = min(SHORT_TOKENS, tokens // 3)
    if sum(min(cap, entry.said.tokens) + ENTRY_FRAME for entry in rest) > tokens:
        rest = _by_claim(rest[:100] + rest[100:][-MAX_WEIGHED:], cap)
    for entry in rest:
        if min(cap, entry.said.tokens) + ENTRY_FRAME <= tokens:
            tokens -= _show(entry, shortened(entry.said.words, entry.said.address, cap, RULE))
    for entry in sorted(rest, key=lambda entry: len(entry.said.text)):
        if entry.shown and entry.shown != (whole := entry.said.text.strip()):
            before_tokens = entry.tokens
            if _show(entry, whole, tokens + before_tokens) or (
                _show(entry, entry.said.words, tokens + before_tokens)
            ):
                tokens -= entry.tokens - before_tokens
    for entry in reversed(entries):
        if entry.said.voice != "typed" and entry.said.tokens <= min(SHORT_TOKENS, tokens):
            tokens -= _show(entry, fenced(masked(entry.said.words)), tokens)
    opened = next((n for n, e in enumerate(entries) if e.live and e in typed[-20:]), len(entries))
    return Brief(_listing(entries[:opened]), _listing(entries[opened:]))


def _entries(record: Record, before: int) -> list[Entry]:
    """One for each distinct text, at its last place, so that the newest word comes last."""
    ends = [said.index for said in record.conclusions]
    asks = [said.index for said in record.user_texts if said.voice == "typed"]
    entries: dict[str, Entry] = {}
    for said in record.user_texts:
        if said.index >= before:
            break
        following = bisect_left(asks, said.index + 1)
        end = bisect_left(ends, said.index)
        live = end == len(ends)
        answered = not live and (following == len(asks) or ends[end] < asks[following])
        earlier = entries.pop(said.words, None)
        entries[said.words] = Entry(
            said, following, 1 + (earlier.times if earlier else 0), answered, live
        )
    return list(entries.values())


def _show(entry: Entry, text: str, room: int | None = None) -> int:
    if room is not None and len(text) > 12 * room:
        return 0
    tokens = (entry.said.tokens if text is entry.said.words else estimate(text)) + ENTRY_FRAME
    if room is not None and tokens > room:
        return 0
    entry.shown, entry.tokens = text, tokens
    return tokens


def _by_claim(entries: list[Entry], cap: int) -> list[Entry]:
    """Strongest first: the most that no other message says, for its size; then the newest."""
    terms = [frozenset(_TERM.findall(entry.said.words[:2_000].lower())) for entry in entries]
    counts = Counter(term for each in terms for term in each)
    claims: dict[Entry, float] = {}
    inherited: dict[str, float] = {}
    for position, (entry, own) in enumerate(zip(entries, terms, strict=True)):
        news = sum(1 / counts[term] for term in own)
        claim = news / (min(cap, entry.said.tokens) + 20) * (1 + position / len(entries) / 2)
        claim *= 6 if RULE.search(entry.said.words, 0, 4_000) else 1
        claim *= 3 if not position or position >= len(entries) - 2 else 1
        # A message that takes up another's rare words may change its rule, so it must not go first.
        rare = [term for term in own if counts[term] <= 4]
        echoes = sorted(inherited[term] for term in rare if term in inherited)
        claims[entry] = claim = max(claim, echoes[-2] if len(echoes) > 1 else 0)
        inherited.update((term, max(claim, inherited.get(term, 0))) for term in rare)
    return sorted(reversed(entries), key=claims.__getitem__, reverse=True)


def _listing(entries: list[Entry]) -> str:
    lines = []
    for entry in entries:
        if not entry.shown:
            continue
        if entry.said.voice != "typed":
            lines.append(f"[from a program]\n{entry.shown}")
            continue
        marks = [str(entry.number)]
        marks += [f"said {entry.times} times"] if entry.times > 1 else []
        marks += [] if entry.answered or entry.live else ["no closing reply"]
        lines.append(f"[{', '.join(marks)}] {entry.shown}")
    left = [e.said for e in entries if e.said.voice == "typed" and not e.shown]
    if left:
        newest = ", ".join(said.address for said in left[-3:])
        lines.append(f"({len(left)} more were archived for lack of room, most lately {newest}.)")
    return "\n".join(lines)
