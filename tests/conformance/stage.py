"""Loading the vectors, and putting a policy in the situation that a vector describes.

The engine reads the messages, stores earlier checkpoints and keeps or discards reported usage.
The policy is then asked directly, so that it is its decision that is compared and not the gate's.
"""

import gzip
import json
import os
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import pytest

from backfold import Compactor, SummaryError
from backfold.core import gate
from backfold.core.budgets import Budgets
from backfold.core.checkpoint import Checkpoint
from backfold.core.policy import Plan
from backfold.engine.binding import Binding
from backfold.policies import javascript
from backfold.summarizers.replies import summary_in
from tests.support import validators

UNLIMITED = 10**9
PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGA"
    "WjR9awAAAABJRU5ErkJggg=="
)


def load(agent):
    if folder := os.environ.get("BACKFOLD_VECTORS"):
        data = Path(folder, f"{agent}.jsonl").read_bytes()
    else:
        data = gzip.decompress((Path(__file__).parent / f"vectors/{agent}.jsonl.gz").read_bytes())
    return [json.loads(line, object_hook=_expanded) for line in data.splitlines() if line.strip()]


def _expanded(value):
    return value["$repeat"] * value["count"] if "$repeat" in value else value


def cases(agent, kind=None):
    found = [case for case in load(agent) if case.get("kind") == kind]
    return pytest.mark.parametrize("case", found, ids=[case["name"] for case in found])


def assert_digest(text, digest):
    """`length` is in UTF-16 units; `chars` is in code points."""
    if "text" in digest:
        assert text == digest["text"].encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert digest.get("length", digest.get("chars")) in (javascript.length(text), len(text))
    assert sha256(text.encode()).hexdigest() == digest["sha256"]


class Stage:
    def __init__(self, format, items, **fields):
        self.format, self.items, self.fields = format, items, fields
        self.leading = sum(item["role"] == "system" for item in items[:1] if format == "chat")
        # The engine's own count is kept out of the way: the agents' counts are on trial.
        self.compactor = Compactor(UNLIMITED, policy="none", format=format, counter=lambda text: 0)
        self.asked = []
        """The summary requests made so far."""

    def _prepared(self, length=None):
        items = self.items[: None if length is None else self.leading + length]
        return self.compactor.prepare({**self.fields, "messages": items})

    def report(self, length, tokens):
        """The provider answers the request for the first `length` messages."""
        usage = {"prompt_tokens": tokens, "input_tokens": tokens}
        self.compactor.observe(self._prepared(length), {"usage": usage})

    def record(self, length, change, **state):
        """An earlier cut, made when there were `length` messages. `change` maps view to view."""
        step = self._prepared(length).step
        like = Checkpoint(head="", length=0, entries=(), policy="earlier", reason="", state=state)
        self.compactor.engine.record(step, change(step.before.rows), "earlier", like)

    def situation(self, window=None, reserve=0, cause="auto", length=None):
        budgets = Budgets(window=window or UNLIMITED, reserve=reserve, limit=UNLIMITED)
        return replace(self._prepared(length).step.before, budgets=budgets, cause=cause)

    def plan(self, policy, situation, summarizer):
        """The policy's answer, or the `SummaryError` that it let through to the gate."""
        answer = policy.plan(situation)
        if answer is None or isinstance(answer, Plan):
            return self._checked(answer, situation)
        try:
            request = next(answer)
            while True:
                self.asked.append(request)
                try:
                    text = summary_in(summarizer(request))
                except SummaryError as error:
                    request = answer.throw(error)
                else:
                    request = answer.send(text)
        except StopIteration as stop:
            return self._checked(stop.value, situation)
        except SummaryError as error:
            return error

    def _checked(self, plan, situation):
        if plan is not None:
            problems = validators.problems(self.request(plan, situation), self.format)
            assert not problems, problems
        return plan

    def request(self, plan, situation):
        """What the model would receive."""
        wire, source = self.compactor.engine.wire, self._prepared().step.source
        return wire.lower(source, gate.draft(plan, situation, Binding(wire, source)).outgoing.sent)


def failing(request):
    raise SummaryError("the summariser failed")
