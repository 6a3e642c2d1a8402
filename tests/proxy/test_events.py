"""The event-stream reader, on seeded random streams."""

import json
import random

import pytest

from backfold.proxy.dialects import DIALECTS
from backfold.proxy.events import EventReader
from tests.proxy.rig import RECALL


def read(stream, rng):
    reader, events, at = EventReader(), [], 0
    while at < len(stream):
        size = rng.choice([1, 2, 3, 7, 50, 1_000])
        events += reader.feed(stream[at : at + size])
        at += size
    return events + reader.feed(b"")


@pytest.mark.parametrize("seed", range(4))
def test_any_layout_and_any_chunking_gives_the_same_events(seed):
    rng = random.Random(seed)
    for _ in range(200):
        end = rng.choice(["\n", "\r\n", "\r"])
        texts = ["é😀", "\u2028\x0b\x85", "\n\n", "data: x", ""]
        values = [{"n": n, "text": rng.choice(texts)} for n in range(rng.randrange(6))]
        stream = rng.choice(["", "\ufeff"])
        for value in values:
            lines = json.dumps(value, indent=rng.choice([None, 1]), ensure_ascii=False).split("\n")
            lines = [f"data:{rng.choice(['', ' '])}{line}" for line in lines]
            lines.insert(rng.randrange(len(lines) + 1), rng.choice([": hi", "event: e", "id: 1"]))
            stream += end.join(lines) + end * rng.choice([2, 2, 3])
        events = read(stream.encode(), rng)
        assert [event.data for event in events if not event.idle] == values
        assert b"".join(event.raw for event in events) == stream.encode()


@pytest.mark.parametrize("seed", range(4))
def test_noise_loses_no_byte_and_chunking_changes_nothing(seed):
    rng = random.Random(seed)
    pieces = [b"\n", b"\r", b"data:", b"{", b"}", b"{}", b'"', b"\xff", b"\0", b"[" * 3_000, b":"]
    for _ in range(200):
        stream = b"".join(rng.choices(pieces, k=rng.randrange(25)))
        events = read(stream, rng)
        assert b"".join(event.raw for event in events) == stream
        assert events == read(stream, rng)


def chunk(*calls, finish=None):
    return {"choices": [{"delta": {"tool_calls": list(calls)}, "finish_reason": finish}]}


@pytest.mark.parametrize("index", [{}, {"index": 0}], ids=["no index", "one index for all"])
def test_calls_are_told_apart_on_servers_that_do_not_number_them(index):
    ours = {"id": "a", "function": {"name": RECALL, "arguments": "{}"}, **index}
    theirs = {"id": "b", "function": {"name": "read", "arguments": "{}"}, **index}
    chat, event = DIALECTS["chat"](), chunk(ours, theirs, finish="tool_calls")
    assert chat.shown(event)["choices"][0]["delta"] == {"tool_calls": [{**theirs, "index": 0}]}
    assert [call["id"] for call in chat.assembled([event])[0]["tool_calls"]] == ["a", "b"]
