"""What the agent needed from earlier: the names and exact lines that its tool calls repeat.

A recording says what the agent did next, so this takes no model. A *name* is a word of six or
more characters with a digit, a dash, an underscore or a camel hump. A *line* has 25 or more
characters once diff marks and outer space are gone, and may have stood anywhere inside an earlier
line, so that a line number in front of it does not hide it.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from backfold.core.messages import Call, Media, Message, Opaque, Part, step_start, strings

MIN_LINE_CHARS = 25
_WORD = re.compile(r"\w[\w-]{4,}\w", re.ASCII)
_MARK_OF_A_NAME = re.compile(r"[0-9_-]|[a-z][A-Z]")

# Any line holds one whole probe that starts at a multiple of the stride, wherever the line starts.
_PROBE = 16
_STRIDE = MIN_LINE_CHARS - _PROBE + 1


@dataclass(frozen=True, slots=True)
class Need:
    kind: Literal["name", "line"]
    text: str
    source: int | None
    """The first message that held it; `None` for the system text."""


def needs(
    messages: Sequence[Message], system: Sequence[Message] = (), *, split_replies: bool = True
) -> dict[int, list[Need]]:
    """What each reply's calls needed, by the index of the reply's first message.

    A request meets a need if `need.text in readable(message)` for one of its messages.
    `split_replies`: assistant messages in a row are one reply, as in the Responses API.
    """
    actions: defaultdict[int, list[str]] = defaultdict(list)
    for index, message in enumerate(messages):
        if message.calls:
            start = step_start(messages, index) if split_replies else index
            actions[start] += map(_readable_part, message.calls)
    used = {index: "\n".join(texts) for index, texts in actions.items()}
    used_names = {index: set(names(text)) for index, text in used.items()}
    used_lines = {index: set(lines(text)) for index, text in used.items()}

    unseen_names = set(chain.from_iterable(used_names.values()))
    unseen_lines = _Finder(chain.from_iterable(used_lines.values()))
    name_sources: dict[str, int] = {}
    line_sources: dict[str, int] = {}
    for index, message in enumerate(chain(system, messages), -len(system)):
        text = readable(message)
        for name in unseen_names.intersection(_WORD.findall(text)):
            name_sources.setdefault(name, index)
        line_sources.update(dict.fromkeys(unseen_lines.take_from(text), index))
    return {
        index: _older("name", used_names[index], name_sources, index)
        + _older("line", used_lines[index], line_sources, index)
        for index in used
    }


def readable(message: Message) -> str:
    """All that a model can read in a message, with JSON escapes undone. Reasoning is left out."""
    return "\n".join(_readable_part(part) for part in message.parts if not isinstance(part, Media))


def names(text: str) -> list[str]:
    """The names in `text`, in order, with repeats."""
    return list(filter(_MARK_OF_A_NAME.search, _WORD.findall(text)))


def lines(text: str) -> list[str]:
    bare = (line.lstrip("+-").strip() for line in text.splitlines())
    return [line for line in bare if len(line) >= MIN_LINE_CHARS]


def _readable_part(part: Part) -> str:
    if not isinstance(part, Call | Opaque):
        return part.text
    try:
        return "\n".join(strings(json.loads(part.text)))
    except (ValueError, RecursionError):
        return part.text


def _older(
    kind: Literal["name", "line"], used: set[str], sources: dict[str, int], index: int
) -> list[Need]:
    found = sorted((sources[text], text) for text in used if sources.get(text, index) < index)
    return [Need(kind, text, source if source >= 0 else None) for source, text in found]


class _Finder:
    """Looks for many lines at once, at a cost that follows the text and not their number."""

    def __init__(self, wanted: Iterable[str]) -> None:
        self._wanted = set(wanted)
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)
        self._offsets: defaultdict[str, set[int]] = defaultdict(set)
        for line in self._wanted:
            self._lengths[line[:MIN_LINE_CHARS]].add(len(line))
        for opening in self._lengths:
            for offset in range(_STRIDE):
                self._offsets[opening[offset : offset + _PROBE]].add(offset)

    def take_from(self, text: str) -> Iterator[str]:
        """The wanted lines that `text` holds. They are no longer wanted afterwards."""
        offsets, lengths = self._offsets.get, self._lengths.get
        for at in range(0, len(text) - _PROBE + 1, _STRIDE):
            for offset in offsets(text[at : at + _PROBE], ()):
                start = max(0, at - offset)
                for length in lengths(text[start : start + MIN_LINE_CHARS], ()):
                    if (line := text[start : start + length]) in self._wanted:
                        self._wanted.remove(line)
                        yield line
