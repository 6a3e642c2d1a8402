"""Agentic compaction: where to cut, and what the summariser is given."""

import re
from collections.abc import Iterator, Sequence

from backfold.core.messages import Call, Media, Result, Text
from backfold.core.policy import Situation, SummaryRequest
from backfold.policies import javascript, ported
from backfold.policies.cline.entries import Entry
from backfold.policies.cline.notices import EDITORS, READER, paths
from backfold.policies.cline.projection import marker
from backfold.policies.javascript import RESULT_CHARS

SYSTEM = "Write a brief note, ending in next steps, from which this coding session can go on."
LAYOUT = """\
Fill in these sections.

## Goal
One sentence.

## State
Done, In Progress and Blocked.

## Highlights
Choices and findings that matter, if there are any.

## Next
The steps to take now.

## Files
Read: {read}
Edited: {modified}"""
_FILES_HEADING = re.compile(r"^## Files\s*$", re.IGNORECASE | re.MULTILINE)


def cut_index(entries: Sequence[Entry], keep: int) -> int:
    """How many entries to fold. The latest turn is split only if it is also the first."""
    cut = len(entries)
    while cut and (keep > 0 or cut == len(entries)):
        cut, keep = cut - 1, keep - entries[cut - 1].tokens
    latest = max((entry.position for entry in entries if entry.kind == "prompt"), default=0)
    cut = min(cut, latest or cut)
    while cut and entries[cut - 1].step == entries[cut].step:
        cut -= 1
    return cut


def request(
    folded: Sequence[Entry], previous: str | None, max_output: int, situation: Situation
) -> SummaryRequest:
    files = {kind: ", ".join(each) or "none" for kind, each in file_lists(folded).items()}
    layout = ported.with_focus(LAYOUT.format(**files), situation)
    earlier = "" if previous is None else f"Previous summary:\n{previous}\n\n"
    return SummaryRequest(
        system=SYSTEM,
        before=f"{layout}\n\n{earlier}Conversation:\n",
        transcript="\n\n".join("\n".join(_lines(entry)) for entry in folded).strip(),
        max_output=max_output,
    )


def with_files(summary: str, folded: Sequence[Entry]) -> str:
    if _FILES_HEADING.search(summary):
        return summary
    lists = (
        f"{kind.capitalize()}:\n- " + "\n- ".join(each or ["none"])
        for kind, each in file_lists(folded).items()
    )
    return "\n".join([summary, "", "## Files", *lists])


def file_lists(entries: Sequence[Entry]) -> dict[str, list[str]]:
    calls = [part for entry in entries for part in entry.parts if isinstance(part, Call)]

    def named_by(*tools: str) -> list[str]:
        found = {path for call in calls if call.name in tools for path in paths(call.arguments)}
        return sorted(found, key=lambda path: (path.casefold(), path.swapcase()))

    return {"read": named_by(READER), "modified": named_by(*EDITORS)}


def _lines(entry: Entry) -> Iterator[str]:
    speaker = "Bot" if entry.kind == "reply" else "User"
    for part in entry.parts:
        if isinstance(part, Text):
            yield f"[{speaker}]: {part.text}"
        elif isinstance(part, Call):
            yield f"[Bot tool calls]: {javascript.signature(part)}"
        elif isinstance(part, Media):
            yield f"[{speaker} {part.kind}]"
        elif isinstance(part, Result):
            excess = javascript.length(part.text) - RESULT_CHARS
            rest = marker(excess) if excess > 0 else ""
            yield f"[Tool result]: {javascript.head(part.text, RESULT_CHARS)}{rest}"
