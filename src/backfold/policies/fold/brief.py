"""The brief: what the user said, word for word, and what became of each request."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from backfold.core.quoting import fenced
from backfold.core.secrets import masked
from backfold.core.tokens import estimate
from backfold.policies.fold.abridging import Span, level, shortened
from backfold.policies.fold.record import Record, Said
from backfold.policies.fold.wording import RULE, remarks, terms

SHORT_TOKENS = 700
"""A message up to this size is not shortened to make room for a longer one."""
LEAST_TOKENS = 130
"""Below this a shortened message says too little, so others are left out instead."""
ENTRY_FRAME = 5
MAX_WEIGHED = 3_000
MAX_LIVE = 12


class Brief(NamedTuple):
    earlier: str
    live: str


class Shares(NamedTuple):
    """Tokens at most."""

    total: int
    live: int
    long: int
    """For showing earlier long messages whole."""


@dataclass(slots=True, eq=False)
class Entry:
    said: Said
    times: int
    answered: bool
    live: bool
    shown: str = ""
    tokens: int = 0

    def show(self, text: str, room: int) -> int:
        """Show `text`, if it takes at most `room` more tokens than now. Returns how many more."""
        if len(text) > 16 * (room + self.tokens):
            return 0
        size = self.said.tokens if text == self.said.words else estimate(text)
        if (more := size + ENTRY_FRAME - self.tokens) > room:
            return 0
        self.shown, self.tokens = text, size + ENTRY_FRAME
        return more

    def show_whole(self, room: int) -> int:
        return self.show(self.said.text.strip(), room) or self.show(self.said.words, room)

    def within(self, tokens: int) -> str:
        said = self.said
        if said.tokens <= tokens:
            return said.words
        return shortened(said.words, said.address, tokens, lambda _: _remarks(said))


def brief(record: Record, before: int, shares: Shares) -> Brief:
    entries = _entries(record, before)
    typed = [entry for entry in entries if entry.said.voice == "typed"]
    for newest in typed[-1:]:
        if newest.live and not newest.show_whole(shares.live):
            newest.show(newest.within(shares.live // 2), shares.live)
    rest = [entry for entry in typed if not entry.shown]
    left = shares.total - sum(entry.tokens for entry in typed[-1:])
    left -= _show_briefly(rest, left)
    for entry in reversed(entries):
        if entry.said.voice != "typed" and entry.said.tokens <= SHORT_TOKENS:
            left -= entry.show(fenced(masked(entry.said.words)), min(left, shares.long))
    left = min(left, shares.long)
    for entry in sorted(rest, key=lambda entry: len(entry.said.text)):
        if entry.shown and entry.shown != entry.said.text.strip():
            left -= entry.show_whole(left)
    opened = next((entries.index(e) for e in typed[-MAX_LIVE:] if e.live), len(entries))
    return Brief(_listing(entries[:opened]), _listing(entries[opened:]))


def _entries(record: Record, before: int) -> list[Entry]:
    """One for each distinct text, at its last place, so that the newest word comes last."""
    ends = [said.request for said in record.conclusions]
    if ends and record.actions and record.actions[-1].index > record.conclusions[-1].index:
        # The agent went back to work unasked, so its replies did not end the newest request.
        ends = [request for request in ends if request < len(record.requests)]
    entries: dict[str, Entry] = {}
    for said in record.user_texts:
        if said.index >= before:
            break
        end = bisect_left(ends, said.request)
        live = end == len(ends)
        earlier = entries.pop(said.words, None)
        times = earlier.times + 1 if earlier else 1
        entries[said.words] = Entry(said, times, not live and ends[end] == said.request, live)
    return list(entries.values())


def _show_briefly(entries: list[Entry], tokens: int) -> int:
    """Shorten the long ones first. Only if that is not enough, leave some out."""
    sizes = [min(entry.said.tokens, SHORT_TOKENS) + ENTRY_FRAME for entry in entries]
    most = level(sizes, tokens) - ENTRY_FRAME
    if sum(sizes) > tokens and most < LEAST_TOKENS:
        most = min(LEAST_TOKENS, tokens // 2)
        entries = _by_claim(entries[:100] + entries[100:][-MAX_WEIGHED:], most)
    left = tokens
    for entry in entries:
        if min(most, entry.said.tokens) + ENTRY_FRAME <= left:
            left -= entry.show(entry.within(most), left)
    return tokens - left


def _by_claim(entries: list[Entry], most: int) -> list[Entry]:
    """Strongest first: the most that no other message says, for its size; then the newest."""
    gists = [_gist(entry.said) for entry in entries]
    vocabularies = list(map(terms, gists))
    counts = Counter(chain.from_iterable(vocabularies))
    claims: dict[Entry, float] = {}
    inherited: dict[str, float] = {}
    for position, (entry, gist, own) in enumerate(zip(entries, gists, vocabularies, strict=True)):
        claim = sum(1 / counts[term] for term in own) / (min(most, entry.said.tokens) + 20)
        claim *= 1 + position / len(entries) / 2
        claim *= 6 if RULE.search(gist.lower()) else 1
        claim *= 3 if not position or position >= len(entries) - 2 else 1
        # A message that takes up another's rare words may change its rule, so must not go first.
        rare = [term for term in own if counts[term] <= 4]
        echoes = sorted(inherited[term] for term in rare if term in inherited)
        claims[entry] = claim = max(claim, echoes[-2] if len(echoes) > 1 else 0)
        inherited.update({term: max(claim, inherited.get(term, 0)) for term in rare})
    return sorted(entries, key=claims.__getitem__)[::-1]


def _gist(said: Said) -> str:
    if said.tokens <= LEAST_TOKENS:
        return said.words
    return "\n".join(said.words[start:stop] for start, stop in _remarks(said)[:2])


def _remarks(said: Said) -> list[Span]:
    if said.remarks is None:
        said.remarks = remarks(said.words)
    return said.remarks


def _listing(entries: list[Entry]) -> str:
    lines = []
    for entry in entries:
        if entry.shown and entry.said.voice != "typed":
            lines.append(f"[from a program]\n{entry.shown}")
        elif entry.shown:
            marks = [str(entry.said.request)]
            marks += [f"said {entry.times} times"] if entry.times > 1 else []
            marks += [] if entry.answered or entry.live else ["no reply of its own"]
            lines.append(f"[{', '.join(marks)}] {entry.shown}")
    if left := [e.said for e in entries if e.said.voice == "typed" and not e.shown]:
        lines.append(f"({len(left)} more had no room here. The newest is {left[-1].address}.)")
    return "\n".join(lines)
