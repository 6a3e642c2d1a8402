"""Small conversations in Chat Completions form, and a way to compact them in any format."""

import base64
import json
import struct
from copy import deepcopy

from backfold import Compactor
from tests.support.formats import ITEMS, convert
from tests.support.validators import problems, size

WINDOW, RESERVE = 8_000, 1_000
TOOLS = [{"type": "function", "function": {"name": "shell", "parameters": {"type": "object"}}}]


def output(seed, lines=40):
    return "\n".join(
        f"job {seed} wrote the block b{n * 7919 % 1000} to its disk" for n in range(lines)
    )


def png(width, height, padding=60):
    """Base64 with a true header, which is all that a size is read from."""
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height)
    return base64.b64encode(header + bytes(padding)).decode()


def image(data):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}


def user(content):
    return {"role": "user", "content": content}


def reply(*ids, text=None, thought=None):
    message = {"role": "assistant", "content": text}
    if ids:
        function = {"name": "shell", "arguments": json.dumps({"command": "make"})}
        message["tool_calls"] = [
            {"id": i, "type": "function", "function": {**function}} for i in ids
        ]
    return message | ({"reasoning_content": thought} if thought else {})


def result(id, content="ok"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def work(steps=30, thought=None, name="w"):
    """A start that is too long for the window."""
    messages = [{"role": "system", "content": "Be brief."}, user("Fix the build.")]
    for n in range(steps):
        messages += [reply(f"{name}{n}", thought=thought), result(f"{name}{n}", output(n))]
    return messages


def body_in(format, messages, **fields):
    return convert({"model": "m", "messages": messages, "tools": TOOLS, **fields}, format)


def compactor_for(format, window=WINDOW, **settings):
    return Compactor(window, reserve=RESERVE, format=format, **settings)


def sent(body, format, compactor=None, window=WINDOW):
    """The changed request for `body`, checked for all that every such request must be."""
    before = deepcopy(body)
    prepared = (compactor or compactor_for(format, window)).prepare(body)
    assert body == before
    assert prepared.changed
    assert problems(prepared.request, format) == []
    assert size(prepared.request, format) <= window - RESERVE
    return prepared.request


def items(body, format):
    return body[ITEMS[format]]
