"""A step is what OpenCode stores as one message. How it measures one, and writes one out."""

import json
from collections.abc import Iterator, Sequence

from backfold.core.messages import Call, Json, Media, Opaque, Result, Text, to_json
from backfold.core.policy import Situation, SummaryRequest
from backfold.core.rows import Row
from backfold.policies import javascript
from backfold.policies.javascript import RESULT_CHARS
from backfold.policies.ported import answers, inert, tagged, with_focus

INTERRUPTED = Result("", "[Tool execution was interrupted]", error=True)
FRESH = "Write a summary from which an agent can pick this work up."
MERGE = """\
Merge the conversation into that summary. The old one will be thrown away, so whatever you leave \
out is lost. Standing goals and constraints stay. Where the two disagree, the conversation is \
newer and wins. Move work that has been finished to Completed."""
TEMPLATE = """\
Use all of these headings, in this order, with (none) under any that has nothing to hold:

## Objective
## Important Details
## Work State
### Completed
### Active
### Blocked
## Next Move
## Relevant Files

Write short bullets. Give paths, commands, errors and identifiers exactly. \
Do not mention that anything was summarised."""


def estimate(chars: int) -> int:
    return (chars + 2) // 4


def request_chars(step: Sequence[Row]) -> int:
    """The step's share of the JSON that OpenCode hands to its model library, base64 and all."""
    content: list[Json] = []
    for message in (row.message for row in step):
        content += ({"type": "reasoning", "text": block.text} for block in message.reasoning)
        for part in message.parts:
            if isinstance(part, Text | Opaque):
                content.append({"type": "text", "text": part.text})
        content += ({"type": "file", "mediaType": _mime(m), "data": m.text} for m in message.media)
    results = []
    for call, answer in answers(step):
        result, names = answer or INTERRUPTED, {"toolCallId": call.id, "toolName": call.name}
        content.append({"type": "tool-call", **names, "input": call.arguments})
        output = {"type": "error-text" if result.error else "text", "value": result.text}
        results.append({"type": "tool-result", **names, "output": output})
    lowered = ((step[0].message.role, content), ("tool", results))
    return sum(javascript.json_length({"role": r, "content": c}) + 1 for r, c in lowered if c)


def serialized(step: Sequence[Row]) -> str:
    return "\n".join(_lines(step))


def _lines(step: Sequence[Row]) -> Iterator[str]:
    results = (result for _, result in answers(step))
    for message in (row.message for row in step):
        for block in message.reasoning:
            yield from [f"[Assistant reasoning]: {block.text}"] if block.text else []
        if message.role != "assistant" and message.text:
            yield f"[{'System update' if message.role == 'system' else 'User'}]: {message.text}"
        for part in message.parts:
            if isinstance(part, Text) and part.text and message.role == "assistant":
                yield f"[Assistant]: {part.text}"
            elif isinstance(part, Media):
                yield attached(part)
            elif isinstance(part, Call):
                yield f"[Assistant tool call]: {part.name}({_input(part)})"
                if result := next(results):
                    yield _outcome(result)


def _input(call: Call) -> str:
    try:
        return to_json(json.loads(call.text))
    except (ValueError, RecursionError):
        return call.text


def _outcome(result: Result) -> str:
    if result.error:
        return f"[Tool error]: {result.text}"
    text = "\n".join([result.text, *map(attached, result.media)])
    mark = "\n[truncated]" if javascript.length(text) > RESULT_CHARS else ""
    return f"[Tool result]: {javascript.head(text, RESULT_CHARS)}{mark}"


def attached(media: Media) -> str:
    return f"[Attached {_mime(media)}: file]"


def _mime(media: Media) -> str:
    is_data_url = media.text.startswith("data:")
    return media.text[5:100].partition(";")[0].partition(",")[0] if is_data_url else media.kind


def summary_request(
    texts: Sequence[str], previous: str | None, max_output: int, situation: Situation
) -> SummaryRequest:
    task = FRESH
    if previous is not None:
        task = f"Earlier work, in summary:\n{tagged('prior-summary', previous)}\n\n{MERGE}"
    return SummaryRequest(
        before="Below is part of a session with a coding agent.\n<conversation>\n",
        transcript=inert("\n\n".join(filter(None, texts)), "conversation"),
        after=f"\n</conversation>\n\n{task}\n\n{with_focus(TEMPLATE, situation)}",
        max_output=max_output,
    )
