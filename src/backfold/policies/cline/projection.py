"""Budget projection: strip, then truncate, then drop, until the entries are within a target."""

from collections.abc import Sequence
from dataclasses import dataclass

from backfold.core.messages import Media, Part, Result, Text
from backfold.policies import javascript
from backfold.policies.cline.entries import Entry, total

MIN_CHARS = 16
OVER_BUDGET = "over Cline's budget"


@dataclass(frozen=True, slots=True)
class Projection:
    entries: list[Entry]
    achieved: bool
    """If not, what is protected is itself over the target."""


def project(entries: Sequence[Entry], target: int) -> Projection:
    prompts = [entry.position for entry in entries if entry.kind in ("prompt", "summary")]
    whole = {*prompts[-1:], *_live_tail(entries)}
    stripped = (
        entry.without_thinking()
        if entry.position in whole
        else _without_media(entry.without_thinking())
        for entry in entries
    )
    kept = [entry for entry in stripped if entry.parts]
    excess = total(kept) - target
    for number in reversed(range(len(kept))):
        if excess > 0 and (entry := kept[number]).position not in whole:
            share = target * max(1, entry.chars / entry.tokens) / len(kept)
            kept[number] = _truncated(entry, max(MIN_CHARS, int(share)))
            excess -= entry.tokens - kept[number].tokens
    protected = {entry.step for entry in kept if entry.position in (whole | set(prompts[:1]))}
    dropped = set()
    for entry in kept:
        if entry.step in dropped or (excess > 0 and entry.step not in protected):
            dropped.add(entry.step)
            excess -= entry.tokens
    return Projection([entry for entry in kept if entry.step not in dropped], excess <= 0)


def marker(chars: int) -> str:
    return f"\n...[truncated {chars} chars]"


def _live_tail(entries: Sequence[Entry]) -> list[int]:
    """From the last reply that still waits for a result."""
    answered = {(e.step, p.call_id) for e in entries for p in e.parts if isinstance(p, Result)}
    waiting = [
        number
        for number, entry in enumerate(entries)
        if entry.kind == "reply" and any((entry.step, id) not in answered for id in entry.calls)
    ]
    return [entry.position for entry in entries[waiting[-1] :]] if waiting else []


def _without_media(entry: Entry) -> Entry:
    def rewrite(part: Part) -> str | None:
        if isinstance(part, Result) and part.media:
            return f"{part.text}\n[{part.media[0].kind} removed]".lstrip("\n")
        return None if isinstance(part, Media) else part.text

    return entry.rewritten(rewrite, OVER_BUDGET)


def _truncated(entry: Entry, chars: int) -> Entry:
    """Texts and results share `chars`, in order. Arguments are never cut."""

    def rewrite(part: Part) -> str | None:
        nonlocal chars
        if not isinstance(part, Text | Result):
            return part.text
        text = _cut(part.text, max(0, chars))
        chars -= javascript.length(text)
        return text if text.strip() or isinstance(part, Result) else None

    return entry.rewritten(rewrite, OVER_BUDGET)


def _cut(text: str, chars: int) -> str:
    length = javascript.length(text)
    if length <= chars or chars <= MIN_CHARS:
        return javascript.head(text, chars)
    kept = max(1, chars - len(marker(length - chars)))
    return javascript.head(text, kept) + marker(length - kept)
