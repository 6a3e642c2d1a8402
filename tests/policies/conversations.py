"""Small conversations, and a summariser that remembers what it was asked."""

import json
from itertools import count

from backfold.policies import POLICIES, policy_named
from tests.support import validators

PORTED = [name for name in POLICIES if name not in ("fold", "none")]
SUMMARISING = [name for name in PORTED if policy_named(name).needs_summarizer]
OVERFLOW = ValueError("This model's maximum context length is exceeded: context_length_exceeded")
_ids = count()


class Scribe:
    def __init__(self):
        self.prompts, self.down = [], False

    def __call__(self, messages):
        if self.down:
            raise RuntimeError("the summariser is down")
        self.prompts.append("\n".join(message["content"] for message in messages))
        return f"Summary number {len(self.prompts)}."


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def step(tool, result, **arguments):
    id, function = f"call_{next(_ids)}", {"name": tool, "arguments": json.dumps(arguments)}
    call = {"id": id, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": result},
    ]


def output(label, lines=100):
    """About ten tokens a line."""
    return "\n".join(f"{label} line {n} reads plain and simple words" for n in range(lines))


def turns(count, start=0, steps=4, tool="read"):
    """About 1,000 tokens a step."""
    messages = []
    for turn in range(start, start + count):
        messages.append(user(f"Request {turn}: look at the parser."))
        for n in range(steps):
            messages += step(tool, output(f"file{turn}x{n}"), path=f"src/file{turn}x{n}.py")
        messages.append(said(f"Answer {turn}."))
    return messages


def chat(messages, **fields):
    return {"messages": [{"role": "system", "content": "Be careful."}, *messages], **fields}


def shown(prepared):
    assert validators.problems(prepared.request, "chat") == []
    return "\n".join(validators.texts(prepared.request, "chat"))
