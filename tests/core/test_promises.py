"""The six promises, over generated histories, at the request that the provider would receive."""

import json
import random
import re
from copy import deepcopy

import pytest

from backfold import Compactor
from tests.core.histories import grow
from tests.fold.talk import ADDRESS
from tests.support.formats import FORMATS
from tests.support.validators import problems, size, texts
from tests.wire.builders import body_in, items

WINDOW, RESERVE = 12_000, 1_000


class Judge:
    """Holds each step to the promises. The compactor has no summariser."""

    def __init__(self, format, store):
        self.format, self.store, self.cuts = format, store, 0
        self.restart()

    def restart(self):
        self.compactor = Compactor(WINDOW, reserve=RESERVE, format=self.format, store=self.store)

    def step(self, history, prompts, previous):
        body = body_in(self.format, history)
        untouched = deepcopy(body)
        prepared = self.compactor.prepare(body)
        request = prepared.request
        assert body == untouched
        assert problems(request, self.format) == [] if prepared.changed else request is body
        tokens = size(request, self.format)
        assert tokens <= WINDOW - RESERVE
        usage = {"usage": {"input_tokens": tokens}, "usageMetadata": {"promptTokenCount": tokens}}
        self.compactor.observe(prepared, usage)
        shown = "\n".join(texts(request, self.format))
        assert all(prompt in shown for prompt in prompts)
        sent = [json.dumps(item) for item in items(request, self.format)]
        assert prepared.compacted or sent[: len(previous)] == previous
        if prepared.compacted:
            self.cuts += 1
            self._reversible(history, prepared, shown)
        return sent

    def _reversible(self, history, prepared, shown):
        with Compactor(store=self.store) as elsewhere:
            for address in set(re.findall(ADDRESS, shown)):
                elsewhere.recall(address)
            stored = "\n".join(elsewhere.recall(fate.address) for fate in prepared.fates())
        assert all(message["content"] in stored for message in history if message["role"] == "tool")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("seed", range(8))
def test_the_promises_hold_through_flaws_edits_branches_and_restarts(format, seed, tmp_path):
    rng, judge = random.Random(seed), Judge(format, tmp_path / "a.db")
    flawed = seed % 2
    history, prompts, sent, left = [], [], [], []
    for _ in range(70):
        chance = rng.random()
        if chance < 0.06:
            left.append(deepcopy((history, prompts)))
        elif chance < 0.09 and left:
            (history, prompts), sent = left.pop(), []
        elif chance < 0.12 and (results := [m for m in history if m["role"] == "tool"]):
            rng.choice(results)["content"], sent = "[edited in place]", []
        elif chance < 0.18:
            judge.compactor.close()
            judge.restart()
        prompts += grow(rng, history, flawed)
        # Mending a flaw can add to the last item, by joining the next one to it.
        sent = judge.step(history, prompts, sent[:-1] if flawed else sent)
    assert judge.cuts >= 5


def test_an_edit_in_place_to_an_archived_message_is_noticed():
    rng, history, compactor = random.Random(0), [], Compactor(WINDOW)
    for _ in range(40):
        grow(rng, history, flawed=False)
    assert (
        "Please see to"
        in compactor.prepare({"messages": history}).request["messages"][0]["content"]
    )
    history[0]["content"][0]["text"] = "Do something else."
    assert "[1] Do something else." in str(compactor.prepare({"messages": history}).request)


def test_returning_to_a_branch_costs_no_cut():
    rng, trunk, compactor = random.Random(1), [], Compactor(WINDOW)
    for _ in range(30):
        grow(rng, trunk, flawed=False)
    branches = [list(trunk), list(trunk)]
    for branch in branches * 20:
        grow(rng, branch, flawed=False)
    first = [compactor.prepare({"messages": branch}) for branch in branches]
    again = [compactor.prepare({"messages": branch}) for branch in branches]
    assert [each.request for each in again] == [each.request for each in first]
    assert first[0].request != first[1].request and not any(each.compacted for each in again)
