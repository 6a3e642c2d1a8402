"""What Deep Agents' summariser is given: the head, whole, as XML."""

import json
from collections.abc import Iterator, Sequence
from html import escape

from backfold.core.archive import address
from backfold.core.errors import SummaryError
from backfold.core.messages import Call, Media, Result, Text
from backfold.core.policy import Situation, SummaryRequest
from backfold.core.rows import Row, note
from backfold.policies.deepagents.sizes import MESSAGE_TOKENS, Scales
from backfold.policies.ported import with_focus

INSTRUCTIONS = """\
An agent is running out of room, and your reply will take the place of the messages below. \
Write down what it needs to carry on without doing anything twice. Use these four sections, \
with None under any that has nothing to hold:

## SESSION INTENT
What the user is after.
## SUMMARY
What was decided and why, and which options were turned down.
## ARTIFACTS
Each file or resource that was made, changed or consulted: its path, and what changed.
## NEXT STEPS
What is left to do.

Copy any media reference that may still matter, and do not guess at what it shows. \
Reply with the four sections alone."""

MAX_ID_CHARS = 64
_TYPES = {"user": "human", "assistant": "ai"}


def request(head: Sequence[Row], situation: Situation) -> SummaryRequest:
    return SummaryRequest(
        before=f"{with_focus(INSTRUCTIONS, situation)}\n\n<messages>\n",
        transcript="\n".join(map(_xml, head)),
        after="\n</messages>",
    )


def trimmed(head: Sequence[Row], tokens: int, scales: Scales) -> list[Row]:
    """The end of the head within `tokens`, opening with the user."""
    start = len(head)
    while start and (size := scales.message(head[start - 1].message)) <= tokens:
        start, tokens = start - 1, tokens - size
    rows = list(head[start:])
    room = int((tokens - MESSAGE_TOKENS) * scales.chars_per_token) - len("user")
    if start and room > 0 and (partial := head[start - 1].message).role == "user":
        last_lines = partial.text[-room - 1 :].partition("\n")[2]
        rows[:0] = [note(last_lines, "trimmed")] if last_lines else []
    first = next((n for n, row in enumerate(rows) if row.message.role == "user"), None)
    if first is None:
        raise SummaryError("`trim_tokens` leaves nothing to summarise")
    return rows[first:]


def _xml(row: Row) -> str:
    message = row.message
    opening = f'<message type="{_TYPES.get(message.role, message.role)}">'
    text = " ".join(_contents(row))
    if not message.calls:
        return f"{opening}{text}</message>"
    lines = [f"  <content>{text}</content>"] if text else []
    return "\n".join([opening, *lines, *map(_call, message.calls), "</message>"])


def _contents(row: Row) -> Iterator[str]:
    """Media is offloaded: it stands as its address."""
    for number, part in enumerate(row.message.parts):
        if isinstance(part, Text | Result) and part.text:
            yield escape(part.text, quote=False)
        for media in [part] if isinstance(part, Media) else getattr(part, "media", ()):
            yield f'<{media.kind} url="{address(row.source, None if row.edits else number)}" />'


def _call(call: Call) -> str:
    short = call.id if len(call.id) <= MAX_ID_CHARS else f"{call.id[:MAX_ID_CHARS]}..."
    arguments = escape(json.dumps(call.arguments, ensure_ascii=False), quote=False)
    return f'  <tool_call id="{escape(short)}" name="{escape(call.name)}">{arguments}</tool_call>'
