"""The working set: the exact excerpts with the most expected need for each token."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter

from backfold.core.quoting import fenced, one_line
from backfold.core.secrets import masked
from backfold.core.tokens import estimate
from backfold.policies.fold.chunks import CHUNK_CHARS, TELLING_CHARS, Chunk, Shown
from backfold.policies.fold.files import File
from backfold.policies.fold.need import Need
from backfold.policies.fold.record import COMMANDS, MAX_SOURCES, Record
from backfold.policies.fold.sources import Source, current_chunks, replaced_lines

SHORTLIST_CHARS = 12
"""How much text is scored chunk by chunk, for each token of room."""
EXCERPT_FRAME = 10
ADDRESS_TOKENS = 11
MAX_TITLE_CHARS = 140


@dataclass(slots=True)
class Candidate:
    rate: float
    source: Source
    chunk: Chunk


def candidates(record: Record, need: Need, before: int, tokens: int) -> list[Candidate]:
    """The chunks of the likeliest sources older than message `before`, best first."""
    sources = [s for s in record.sources[-MAX_SOURCES:] if s.index < before]
    for source in record.sources[-2 * MAX_SOURCES : -MAX_SOURCES]:
        source.chunks = None
    rated = [(0 if s.void else need.of_source(s), s) for s in sources]
    rated.sort(key=lambda pair: -pair[0])
    shortlist, chars = [], tokens * SHORTLIST_CHARS
    for rate, source in rated:
        if not rate or chars <= -tokens * SHORTLIST_CHARS:  # Too far down to be wanted soon.
            source.chunks = None
        elif chars > 0:
            shortlist.append((rate, source, current_chunks(source, record.revisions)))
        chars -= min(len(source.text), tokens * 4) if rate else 0
    need.survey({source: chunks for _, source, chunks in shortlist})
    found = []
    for rate, source, chunks in shortlist:
        frame = (EXCERPT_FRAME + ADDRESS_TOKENS * (1 if source.files else 2)) / max(1, len(chunks))
        frame = 1 if _is_one_command(source) else frame
        found += [
            Candidate(rate * need.of_chunk(source, c) * c.tokens / (c.tokens + frame), source, c)
            for c in chunks
        ]
    found.sort(key=attrgetter("rate"), reverse=True)
    return found


class WorkingSet:
    def __init__(self, record: Record, shown: Shown) -> None:
        self._record, self._shown = record, shown
        self._chosen: dict[Source, list[Chunk]] = {}
        self._edges: set[tuple[int, int]] = set()
        self._titles: set[File | str] = set()
        self._replaced = cache(partial(replaced_lines, revisions=record.revisions))

    def fill(self, best_first: list[Candidate], tokens: int, least_rate: float = 0) -> None:
        for candidate in best_first:
            if tokens < 2 * EXCERPT_FRAME or candidate.rate < least_rate:
                return
            source, chunk = candidate.source, candidate.chunk
            if chunk.tokens > tokens and self._shown.lines.isdisjoint(chunk.lines):
                continue
            if source.title and any(line in chunk.text for line in self._replaced(source)):
                continue
            for piece in self._unseen(chunk):
                if (cost := piece.tokens + self._overhead(source, piece)) <= tokens:
                    tokens -= cost
                    self._add(source, piece)

    def text(self) -> str:
        groups: defaultdict[File | str, list[Source]] = defaultdict(list)
        for source in sorted(self._chosen, key=attrgetter("number")):
            groups[_group(source)].append(source)
        # What was touched last comes last, nearest to the work in progress.
        ordered = sorted(groups.items(), key=lambda item: item[1][-1].number)
        return "\n".join(self._section(group, sources) for group, sources in ordered)

    def _unseen(self, chunk: Chunk) -> Iterator[Chunk]:
        """The stretches of `chunk` worth showing. A line or two seen before may stay inside one."""
        seen = self._shown.lines
        if seen.isdisjoint(chunk.lines):
            yield chunk
            return
        if seen.issuperset(chunk.lines):
            return
        start = stop = None
        at, repeats = chunk.start, 0
        for line in chunk.text.splitlines(keepends=True):
            if hash(stripped := line.strip()) in seen:
                repeats += 1
                if repeats > 1 and start is not None and stop is not None:
                    yield chunk.cut(start, stop)
                    start = stop = None
            elif stripped[TELLING_CHARS:]:
                start, stop, repeats = at if start is None else start, at + len(line), 0
            elif not repeats:
                start, stop = at if start is None else start, stop and at + len(line)
            at += len(line)
        if start is not None and stop is not None:
            yield chunk.cut(start, stop)

    def _overhead(self, source: Source, chunk: Chunk) -> int:
        joins = sum((source.number, at) in self._edges for at in (chunk.start, chunk.stop))
        cost = EXCERPT_FRAME * (1 - joins) + ADDRESS_TOKENS * (source not in self._chosen)
        cost = 1 if _is_one_command(source) else cost
        group = _group(source)
        return cost if group in self._titles else cost + estimate(_heading(group))

    def _add(self, source: Source, chunk: Chunk) -> None:
        self._chosen.setdefault(source, []).append(chunk)
        self._edges |= {(source.number, chunk.start), (source.number, chunk.stop)}
        self._titles.add(_group(source))
        self._shown.add(chunk)

    def _section(self, group: File | str, sources: list[Source]) -> str:
        listed = [self._chosen[s][0].text for s in sources if _is_one_command(s)]
        excerpts = [
            (s, run) for s in sources if not _is_one_command(s) for run in _runs(self._chosen[s])
        ]
        if isinstance(group, File):
            excerpts.sort(key=lambda pair: pair[1][0].line or pair[0].near_line or 10**9)
        blocks, previous = [_heading(group)], None
        blocks += [fenced("\n".join(listed), "one a line")] if listed else []
        for source, run in excerpts:
            text = "".join(chunk.text for chunk in run)
            line = run[0].line and run[0].line + len(text) - len(text.lstrip("\n"))
            blocks.append(fenced(text.strip("\n"), _label(source, line, source is previous)))
            previous = source
        return "\n".join(blocks)


def _is_one_command(source: Source) -> bool:
    """It is shown whole or not at all, so it needs no address."""
    return source.title == COMMANDS and len(source.text) <= CHUNK_CHARS and "\n" not in source.text


def _runs(chunks: list[Chunk]) -> list[list[Chunk]]:
    runs: list[list[Chunk]] = []
    for chunk in sorted(chunks, key=attrgetter("start")):
        if runs and runs[-1][-1].stop == chunk.start:
            runs[-1].append(chunk)
        else:
            runs.append([chunk])
    return runs


def _group(source: Source) -> File | str:
    return source.title or source.files[0]


def _heading(group: File | str) -> str:
    if isinstance(group, File):
        return f"### {group.label}"
    return f"### {one_line(masked(group), MAX_TITLE_CHARS)}"


def _label(source: Source, line: int, continued: bool) -> str:
    place = f"line {line}" if line else f"near line {source.near_line}" if source.near_line else ""
    if continued and not source.remark:
        return place if line else "further on"
    verb = {"read": "read ", "written": "you wrote ", "attempt": "you tried "}
    words = [place, verb.get(source.origin, "") + source.address, source.remark]
    if source.outdated:
        words.append("OUTDATED: the file has changed since")
    return ", ".join(filter(None, words))
