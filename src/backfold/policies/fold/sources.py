"""Texts that the working set may quote, less whatever has since been replaced."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal, TypeAlias

from backfold.policies.fold.abridging import Span
from backfold.policies.fold.chunks import TELLING_CHARS, Chunk, chunked
from backfold.policies.fold.files import File
from backfold.policies.fold.uses import Change

Origin: TypeAlias = Literal[
    "read", "written", "attempt", "call", "search", "output", "said", "told"
]


@dataclass(slots=True, eq=False)
class Source:
    number: int
    origin: Origin
    index: int
    chars_before: int
    address: str
    text: str
    title: str
    """Empty for the text of one file, which goes under that file's path."""
    files: tuple[File, ...] = ()
    first_line: int = 0
    remark: str = ""
    repeats: int = 0
    """For a call: how often the very same was made before."""
    repeated: bool = False
    near_line: int = 0
    """For an edit: about where it went, once the text that it replaced has been found."""
    chunks: list[Chunk] | None = None
    """Made when first wanted, and dropped when the source is no longer a candidate."""
    replaced: set[str] = field(default_factory=set)
    revised: int = 0
    searched: int = 0
    """Up to which revision `chunks` and `replaced` are current."""

    def __post_init__(self) -> None:
        self.searched = self.number

    @property
    def void(self) -> bool:
        for file in self.files:
            if file.renewed > self.number:
                return True
        return self.repeated

    @property
    def outdated(self) -> bool:
        """A later command changed its file, and did not say how."""
        return bool(self.files) and max([file.altered for file in self.files]) > self.number


@dataclass(slots=True, eq=False)
class Revision:
    """A reason to distrust earlier text of a file: an edit, or a fresh read of some lines."""

    number: int
    file: File
    change: Change | None
    source: Source | None
    removed: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        old, new = (self.change.old, self.change.new) if self.change else ("", "")
        self.removed = frozenset(_lines(old or "") - _lines(new or ""))


Revisions: TypeAlias = dict[str, list[Revision]]
"""By the file's bare name, least recently revised first."""


def current_chunks(source: Source, revisions: Revisions) -> list[Chunk]:
    if source.chunks is None:
        from_tool = source.origin in ("read", "search", "output")
        source.chunks = chunked(source.text, source.first_line, from_tool=from_tool)
        source.revised = source.number
    pending = [r for file in source.files for r in _after(revisions, file.name, source.revised)]
    if pending and source.chunks:
        source.revised = max(revision.number for revision in pending)
        source.chunks = _revised(source, source.chunks, pending)
    return source.chunks


def replaced_lines(source: Source, revisions: Revisions) -> set[str]:
    """For output that quotes files without being one, such as a search or a diff."""
    since = source.searched
    for name in reversed(revisions):
        if not (unseen := _after(revisions, name, since)):
            break
        source.searched = max(source.searched, unseen[-1].number)
        if name in source.title or name in source.text:
            for revision in unseen:
                source.replaced.update(x for x in revision.removed if x[7:] and x in source.text)
    return source.replaced


def _after(revisions: Revisions, name: str, number: int) -> Sequence[Revision]:
    of_file = revisions.get(name, ())
    return of_file[bisect_right(of_file, number, key=lambda revision: revision.number) :]


def _revised(source: Source, chunks: list[Chunk], revisions: list[Revision]) -> list[Chunk]:
    stops = [0] + [chunk.stop for chunk in chunks]
    text = "".join("\n" * (c.start - at) + c.text for at, c in zip(stops, chunks, strict=False))
    lines, chunks = _lines(text), list(chunks)
    for revision in revisions:
        if revision.change is None:
            spans = list(_read_again(chunks, revision)) if revision.file in source.files else []
        else:
            spans = list(_places(text, (revision.change.old or "").strip()))
            spans = spans or _scattered(text, revision.removed & lines)
            if spans and revision.source and not revision.source.near_line:
                revision.source.near_line = _line_at(chunks, spans[0][0]) or source.near_line
        for span in spans:
            first = bisect_right(chunks, span[0], key=attrgetter("stop"))
            hit = slice(first, bisect_left(chunks, span[1], key=attrgetter("start")))
            chunks[hit] = [rest for chunk in chunks[hit] for rest in _without(chunk, span)]
    return chunks


def _places(text: str, old: str) -> Iterator[Span]:
    """Each occurrence of `old`, widened to whole lines."""
    stop = 0
    while old and (at := text.find(old, stop)) >= 0:
        stop = text.find("\n", at + len(old)) + 1 or len(text)
        yield text.rfind("\n", 0, at) + 1, stop


def _scattered(text: str, removed: frozenset[str]) -> list[Span]:
    """The text holds only part of what an edit replaced. Lines that recur prove nothing alone."""
    places = {line: list(_places(text, line)) for line in removed}
    unique = sorted(found[0] for line, found in places.items() if len(found) == 1 and line[3:])
    if not unique:
        return []
    near = range(unique[0][0] - 2 * TELLING_CHARS, unique[-1][1] + 2 * TELLING_CHARS)
    return [span for found in places.values() for span in found if span[0] in near]


def _read_again(chunks: list[Chunk], revision: Revision) -> Iterator[Span]:
    assert revision.source is not None
    fresh = [chunk for chunk in current_chunks(revision.source, {}) if chunk.line]
    covered = {n for c in fresh for n in range(c.line, c.line + c.text.count("\n") + 1)}
    for chunk in chunks:
        if chunk.line in covered and chunk.line + chunk.text.count("\n") - 1 in covered:
            yield chunk.start, chunk.stop


def _without(chunk: Chunk, span: Span) -> Iterator[Chunk]:
    for start, stop in ((chunk.start, span[0]), (span[1], chunk.stop)):
        if start < stop and (rest := chunk.cut(start, stop)).text.strip():
            yield rest


def _line_at(chunks: list[Chunk], place: int) -> int:
    for chunk in chunks:
        if chunk.line and chunk.start <= place < chunk.stop:
            return chunk.line + chunk.text.count("\n", 0, place - chunk.start)
    return 0


def _lines(text: str) -> set[str]:
    return set(map(str.strip, text.split("\n"))) - {""}
