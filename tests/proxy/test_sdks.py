"""The official SDKs, through the proxy, against the strict mock."""

import re
from itertools import pairwise

import pytest

from tests.proxy.agents import AGENTS, AnthropicAgent
from tests.proxy.rig import RECALL, TASK, WINDOW, Reader, page, proxy
from tests.support.provider import Provider, Say

formats = pytest.mark.parametrize("format", AGENTS)
streams = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def prefix_breaks(seen):
    return sum(after.items[: len(before.items)] != before.items for before, after in pairwise(seen))


@formats
@streams
@pytest.mark.parametrize("kind", ["talking", "silent", "mixed"])
def test_a_long_task_finishes_with_a_recall_that_the_client_never_sees(format, stream, kind):
    model = Reader(24, recall=kind, talks=kind != "silent")
    with Provider(model, window=WINDOW) as provider, proxy(provider.url) as running:
        turns = AGENTS[format](running.url, stream).run()
    tally = running.service.tally
    assert [len(turn.calls) for turn in turns] == [1] * 24 + [0]
    assert turns[-1].text == "The end."
    assert model.recalled
    assert provider.refusals == []
    assert (tally.recalls, tally.faults) == (2, 0)
    assert 0 < prefix_breaks(provider.seen) <= tally.cuts <= 5
    assert all(TASK in seen.text for seen in provider.seen)
    assert {turn.tokens for turn in turns} <= {seen.tokens for seen in provider.seen}
    if stream and kind == "talking":
        assert any(
            re.fullmatch(r"Searching\.\s*Reading back\.\s*Page \d+\.", t.text) for t in turns
        )


@formats
@pytest.mark.parametrize("mode", ["whole", "streamed", "under 200"])
def test_an_overflow_is_mended_unseen_and_teaches_the_window(format, mode):
    provider = Provider(Reader(24), window=WINDOW, late_errors=mode == "under 200")
    with provider, proxy(provider.url, window=None) as running:
        turns = AGENTS[format](running.url, mode != "whole").run()
    assert turns[-1].text == "The end."
    assert provider.refusals == ["overflow"]


@formats
@streams
def test_a_request_that_cannot_fit_is_refused_in_the_providers_shape(format, stream):
    refused = pytest.raises(Exception, match=r"Backfold: prompt is too long.*20-token")
    with Provider() as provider, proxy(provider.url, window=20) as running, refused as caught:
        AGENTS[format](running.url, stream).step()
    assert type(caught.value).__name__ in ("BadRequestError", "ClientError")
    assert provider.seen == []


@formats
@streams
def test_a_model_that_only_recalls_is_stopped(format, stream):
    reader = Reader(99)

    def model(seen):
        if reader.next < 16:
            return reader(seen)
        forbidden = "'none'" in str(seen.body).lower()
        return Say("I give up.") if forbidden else Say(calls=[(RECALL, {"query": "latch1x"})])

    with Provider(model, window=WINDOW) as provider, proxy(provider.url) as running:
        turns = AGENTS[format](running.url, stream).run()
    assert turns[-1].text == "I give up."
    assert len(provider.seen) == 16 + 7
    assert "No more recall" in provider.seen[-1].text
    assert provider.refusals == []


@pytest.mark.parametrize("format", ["chat", "responses", "anthropic"])
def test_a_restart_right_after_a_recall_keeps_the_prefix(format, tmp_path):
    store, model = tmp_path / "store.db", Reader(24, recall=True)
    with Provider(model, window=WINDOW) as provider:
        with proxy(provider.url, store=store) as first:
            agent = AGENTS[format](first.url, stream=True)
            while not model.recalled:
                assert agent.step()
        with proxy(provider.url, store=store) as second:
            agent.connect(second.url)
            agent.step()
    assert provider.refusals == []
    assert page(1) in provider.seen[-1].text
    assert prefix_breaks(provider.seen[-2:]) == 0


def test_a_recall_survives_a_client_that_adds_defaults_to_the_call():
    model = Reader(24, recall=True)
    with (
        Provider(model, window=WINDOW) as provider,
        proxy(provider.url) as running,
    ):
        agent = AnthropicAgent(running.url, stream=True)
        while not model.recalled:
            assert agent.step()
        agent.history[-2]["content"][-1]["input"]["encoding"] = "utf-8"
        agent.step()
    assert provider.refusals == []
    assert page(1) in provider.seen[-1].text


def test_a_reminder_that_lasts_one_request_costs_no_cut_and_no_recall():
    model = Reader(24, recall="mixed")
    with Provider(model, window=WINDOW) as provider, proxy(provider.url) as running:
        agent, blocks = AnthropicAgent(running.url), []
        while agent.step():
            del blocks[1:]
            blocks = [{"type": "text", "text": text} for text in ("It is noon.", "Be brief.")]
            agent.history.append({"role": "system", "content": blocks})
    assert (model.recalled, provider.refusals) == (True, [])
    assert running.service.tally.cuts <= 5


def test_thinking_that_the_client_itself_unbound_is_stripped():
    with Provider(Reader(5), window=WINDOW) as provider, proxy(provider.url) as running:
        agent = AnthropicAgent(running.url)
        for _ in range(3):
            agent.step()
        agent.history[2]["content"][0]["content"] = "[pruned by the client]"
        assert agent.run()[-1].text == "The end."
    assert provider.refusals == ["bound"]


def test_counting_agrees_with_the_usage_that_follows():
    with Provider(Reader(20), window=WINDOW) as provider, proxy(provider.url) as running:
        agent = AnthropicAgent(running.url)
        agent.step()
        agreed = 0
        for _ in range(18):
            counted = agent.client.messages.count_tokens(**agent.request).input_tokens
            agent.step()
            assert counted <= WINDOW
            agreed += counted == agent.turns[-1].tokens
        # A count names no reply limit, so next to a cut it may foresee one a step early or late.
        assert agreed >= 18 - 2 * running.service.tally.cuts > 12
        document = [{"role": "user", "content": page(0, 1_000)}]
        assert (
            agent.client.messages.count_tokens(model="m", messages=document).input_tokens > WINDOW
        )
    assert running.service.tally.cuts > 0
