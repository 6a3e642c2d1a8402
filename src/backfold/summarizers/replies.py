"""Reading a model's reply, and refusing any that is not a whole summary.

The reasons given here are stored with checkpoints, so they never quote the reply.
"""

import re
from dataclasses import dataclass
from typing import Any

from backfold.core.errors import SummaryError
from backfold.core.quoting import well_formed
from backfold.wire.base import attribute

CUT_OFF, REFUSAL, TOOL_CALL = "was cut off", "was a refusal", "was a tool call"

_FINISHED = {"", "stop", "end_turn", "stop_sequence", "completed", "complete", "eos", "eos_token"}
_STOPS = {
    **dict.fromkeys(("tool_calls", "tool_use", "function_call"), TOOL_CALL),
    **dict.fromkeys(("refusal", "content_filter", "safety"), REFUSAL),
}
_STOP_FIELDS = ("stop", "finish_reason", "stop_reason", "done_reason", "status")
_SPOKEN_REFUSAL = re.compile(
    r"(?:(?:i['’]m |i am )?sorry|i apologi[sz]e)?[,.]? ?(?:but )?"
    r"i(?: can['’]?t| cannot| won['’]t|(?:['’]m| am) (?:unable|not able) to) "
    r"(?:help|assist|comply|provide|summari[sz]e|do that|continue with|fulfil)",
    re.IGNORECASE,
)
_SPOKEN_CALLS = ("<tool_call>", "<function_calls>", "<function=", "[TOOL_CALLS]")
_LONGEST_REFUSAL = 400


@dataclass(frozen=True, slots=True)
class Reply:
    """What a summariser may return in place of bare text, so that a cut-off one is noticed."""

    text: str
    stop: str | None = None
    """The provider's own stop reason, such as `stop`, `end_turn`, `length` or `max_tokens`."""


def summary_in(reply: object) -> str:
    """The text of a string, a `Reply`, or a provider's response as a dict or an SDK object."""
    try:
        text, stop = (reply, "") if isinstance(reply, str) else _opened(reply)
    except (TypeError, LookupError, RecursionError):
        raise SummaryError("the reply was not a model's response") from None
    if text.lstrip().startswith("<think>"):  # Local servers leave reasoning in the text.
        _, closed, text = text.partition("</think>")
        text, stop = text.lstrip(), stop if closed else "length"
    start = text.strip()
    if stop not in _FINISHED:
        problem = _STOPS.get(stop, CUT_OFF)
    elif not start:
        problem = "was empty"
    elif start.startswith(_SPOKEN_CALLS):
        problem = TOOL_CALL
    elif len(start) < _LONGEST_REFUSAL and _SPOKEN_REFUSAL.match(start):
        problem = REFUSAL
    else:
        return well_formed(text)
    raise SummaryError(f"the reply {problem}")


def _opened(reply: object) -> tuple[str, str]:
    choice = (attribute(reply, "choices") or [reply])[0]
    message = attribute(choice, "message") or choice
    fields = (attribute(message, name) for name in ("content", "output", "text"))
    blocks = _blocks(next((field for field in fields if field is not None), ""))
    kinds = {attribute(block, "type") for block in blocks}
    if attribute(message, "refusal") or "refusal" in kinds:
        return "", "refusal"
    if attribute(message, "tool_calls") or kinds & {"tool_use", "function_call"}:
        return "", "tool_calls"
    holders = (choice, attribute(reply, "response_metadata"))
    stops = (attribute(holder, name) for holder in holders for name in _STOP_FIELDS)
    stop = next((stop for stop in stops if isinstance(stop, str)), "")
    spoken = (block for block in blocks if attribute(block, "type") in ("text", "output_text"))
    return "".join(attribute(block, "text") for block in spoken), stop.lower()


def _blocks(content: Any) -> list[Any]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if isinstance(content, list):
        return [block for each in content for block in _blocks(each)]
    is_message = attribute(content, "type") == "message"
    return _blocks(attribute(content, "content")) if is_message else [content]
