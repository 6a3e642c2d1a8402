"""Messages as people are shown them, with recognised credentials masked."""

from collections.abc import Sequence
from dataclasses import replace

from backfold.core.messages import Call, Media, Message, Part, strings, to_json
from backfold.core.needs import readable
from backfold.core.quoting import one_line
from backfold.core.secrets import masked

PREVIEW_CHARS = 160
MASK_REACH = 2_000
"""How much of a message is masked for a preview, so that no credential is cut short first."""


def labels(messages: Sequence[Message]) -> list[str]:
    """What to call each message: its role or, for a result, its tool."""
    tools: dict[str, str] = {}
    found = []
    for message in messages:
        tools.update((call.id, call.name) for call in message.calls)
        named = (result.name or tools.get(result.call_id) for result in message.results)
        found.append(one_line(next(filter(None, named), message.role), 40))
    return found


def preview(message: Message) -> str:
    pieces = (
        f"{part.name}({', '.join(strings(part.arguments))[:MASK_REACH]})"
        if isinstance(part, Call)
        else _spelled_out(part)[:MASK_REACH]
        for part in map(_masked_call, message.parts[:8])
    )
    return one_line(masked(" ".join(pieces)), PREVIEW_CHARS)


def full_text(message: Message) -> str:
    return masked("\n\n".join(_spelled_out(_masked_call(part)) for part in message.parts))


def _spelled_out(part: Part) -> str:
    if isinstance(part, Media):
        return f"[{part.kind}]"
    if not isinstance(part, Call):
        return "\n".join([part.text, *map(_spelled_out, getattr(part, "media", ()))])
    lines = [f"→ {part.name}"]
    for name, value in part.arguments.items():
        text = value if isinstance(value, str) else to_json(value)
        lines.append(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}")
    return "\n".join(lines)


def masked_readable(message: Message) -> str:
    return masked(readable(Message(message.role, tuple(map(_masked_call, message.parts)))))


def _masked_call(part: Part) -> Part:
    """Arguments are masked as JSON too, where each value still stands beside its name."""
    return replace(part, text=masked(part.text)) if isinstance(part, Call) else part
