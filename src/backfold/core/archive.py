"""Addresses, and reading and searching what they lead to.

An address is `m` and the start of a message's id, with `.N` for one part of several. It names
its content, so it needs no conversation to make sense and is the same in every process.
With `.md` it names that message and all before it, as one Markdown text.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from heapq import nlargest

from backfold.core.errors import AddressError, LimitError, SettingsError
from backfold.core.limits import MAX_HITS, MAX_QUERY_CHARS
from backfold.core.messages import Call, Media, Message, Part, Role, strings
from backfold.core.quoting import fenced, one_line

ADDRESS_DIGITS = 12
ADDRESS = re.compile(rf"\bm([0-9a-f]{{{ADDRESS_DIGITS},32}})(?:\.([1-9][0-9]{{0,5}}))?\b")
SNIPPET_CHARS = 240


def address(message: Message, part: int | None = None) -> str:
    whole = f"m{message.id[:ADDRESS_DIGITS]}"
    return whole if part is None or (part, len(message.parts)) == (0, 1) else f"{whole}.{part + 1}"


def pieces(message: Message) -> list[Part]:
    """All that has a number: the parts, and then the media inside results."""
    return [*message.parts, *(media for result in message.results for media in result.media)]


def parse_address(text: str) -> tuple[str, int | None]:
    """The id prefix and the part number in an address, which a model may have put in brackets."""
    match = ADDRESS.search(text[:MAX_QUERY_CHARS])
    if match is None:
        raise AddressError(
            f"{one_line(text, 60)!r} is not an address. "
            "Copy one, such as m3fa9c2d1e07b, from the request or from a search."
        )
    return match[1], int(match[2]) - 1 if match[2] else None


def original(message: Message, part: int | None = None) -> str:
    """The exact text of one part, or of all parts with a newline between them."""
    if part is None:
        return "\n".join(each.text for each in message.parts)
    if part >= len(numbered := pieces(message)):
        raise AddressError(
            f"{address(message)} has only {len(numbered)} parts. Leave out the part number."
        )
    return numbered[part].text


def names_history(text: str) -> bool:
    match = ADDRESS.search(text[:MAX_QUERY_CHARS])
    return match is not None and text.startswith(".md", match.end())


def as_markdown(history: Iterable[Message], last: Message) -> str:
    """Up to `last`: each part whole and fenced, under its address. Media is only named."""
    sections = []
    for message in history:
        for number, part in enumerate(message.parts):
            what = f", calling {one_line(part.name, 80)}" if isinstance(part, Call) else ""
            body = f"[{part.kind}]" if isinstance(part, Media) else fenced(part.text)
            sections.append(f"## {address(message, number)}: {message.role}{what}\n\n{body}\n")
        if message.id == last.id:
            return "\n".join(sections)
    raise AddressError(f"{address(last)} is part of no history. Leave out `.md`.")


def page(text: str, offset: int = 0, limit: int | None = None) -> str:
    """`limit` characters of `text`, from character `offset`."""
    if offset < 0 or (limit is not None and limit < 1):
        raise SettingsError("Give an offset of 0 or more, and a limit of 1 or more.")
    return text[offset : None if limit is None else offset + limit]


def searchable(part: Part) -> str:
    if isinstance(part, Call):
        return "\n".join((part.name, *strings(part.arguments)))
    return "" if isinstance(part, Media) else part.text


@dataclass(frozen=True, slots=True)
class Hit:
    address: str
    snippet: str
    role: Role
    offset: int
    """Where the snippet starts in the original, for a paged recall."""
    exact: bool
    """The query stands there as one phrase."""


@dataclass(frozen=True, slots=True)
class Query:
    """Plain words, with no operators. All must occur in one part, in any case and any order."""

    phrase: str
    terms: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Query":
        if len(text) > MAX_QUERY_CHARS:
            raise LimitError(f"The query is over {MAX_QUERY_CHARS:,} characters. Shorten it.")
        if not text.strip():
            raise SettingsError("The query is empty. Give a word or a phrase to look for.")
        phrase = text.strip().lower()
        return cls(phrase, tuple(sorted(set(phrase.split()), key=lambda term: (-len(term), term))))

    def hits(self, message: Message) -> Iterator[Hit]:
        for number, part in enumerate(message.parts):
            text = searchable(part)
            lowered = text.lower()
            if all(term in lowered for term in self.terms):
                found = lowered.find(self.phrase)
                at = found if found >= 0 else lowered.find(self.terms[0])
                start = max(0, at - SNIPPET_CHARS // 3)
                snippet = text[start : at + max(len(self.phrase), SNIPPET_CHARS * 2 // 3)]
                offset = 0 if isinstance(part, Call) else start
                yield Hit(address(message, number), snippet, message.role, offset, found >= 0)


def search(newest_first: Iterable[Message], query: Query, limit: int) -> list[Hit]:
    """The best hits: whole phrases before scattered words, then the newest."""
    if not 1 <= limit <= MAX_HITS:
        raise LimitError(f"Ask for between 1 and {MAX_HITS:,} hits.")
    hits: list[Hit] = []
    exact = 0
    for message in newest_first:
        found = list(query.hits(message))
        hits += found
        exact += sum(hit.exact for hit in found)
        if exact >= limit or len(hits) >= 10 * MAX_HITS:
            break
    return nlargest(limit, hits, key=lambda hit: hit.exact)
