"""A synthetic conversation of any length, and checks on what became of it."""

import json
import re
from dataclasses import dataclass

from backfold.core.policy import Plan, SummaryRequest
from backfold.core.rows import note
from tests.support.validators import problems

WINDOW = 4_000


def step(topic, number, lines=25):
    id, path = f"call_{number}", f"{topic}/part{number}.txt"
    read = {"name": "read_file", "arguments": json.dumps({"path": path})}
    text = "\n".join(f"{topic} row {number}.{n} holds value {number * n}" for n in range(lines))
    return [
        {
            "role": "assistant",
            "content": f"Reading part {number}.",
            "tool_calls": [{"id": id, "type": "function", "function": read}],
        },
        {"role": "tool", "tool_call_id": id, "content": text},
    ]


def talk(topic="tides", steps=20):
    """With the default steps it overflows `WINDOW`."""
    opening = {"role": "user", "content": f"Study the {topic} tables."}
    return [opening, *(message for number in range(steps) for message in step(topic, number))]


def body(messages):
    return {"model": "m", "messages": messages}


@dataclass(frozen=True)
class SummaryOnly:
    """A policy whose cut is whatever its summariser says, so that two of them can disagree."""

    name = "summary-only"
    needs_summarizer = True

    def plan(self, situation):
        if situation.fits:
            return None
        summary = yield SummaryRequest(transcript="All of it.")
        return Plan(reason="it does not fit", rows=[note(summary, "summary")])


def addresses(request):
    return sorted(set(re.findall(r"\bm[0-9a-f]{12}\b", json.dumps(request).replace("\\n", " "))))


def shown_by(prepared):
    """Every address that a step gave out, to the model or to the caller."""
    left = [fate.address for fate in prepared.fates() if fate.outcome != "kept"]
    return addresses([prepared.request, left])


def assert_sound(prepared, reader):
    """The request is valid, and `reader` can recall all that it points to or leaves out."""
    assert problems(prepared.request, "chat") == []
    assert prepared.changed
    for address in addresses(prepared.request):
        assert reader.recall(address)
    for fate, message in zip(prepared.fates(), prepared.step.source.items, strict=True):
        if fate.outcome != "kept":
            assert message["content"] in reader.recall(fate.address)
