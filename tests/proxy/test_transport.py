"""The same behaviour inside the client's process."""

import asyncio
import re
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest

from backfold import AsyncTransport, Transport
from tests.proxy.agents import AGENTS
from tests.proxy.rig import RECALL, WINDOW, Reader, book, page
from tests.proxy.test_faults import unfinished
from tests.support.formats import convert
from tests.support.provider import HANG, Provider, Say


@pytest.mark.parametrize("format", AGENTS)
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_long_task_with_an_overflow_and_a_recall(format, stream):
    model, transport = Reader(20, recall="mixed"), Transport()
    with Provider(model, window=WINDOW) as provider, httpx2.Client(transport=transport) as client:
        turns = AGENTS[format](provider.url, stream, client).run()
    assert (turns[-1].text, model.recalled) == ("The end.", True)
    assert (provider.refusals, transport.tally.faults) == (["overflow"], 0)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_the_async_clients_recall_too(stream):
    model = Reader(0, recall=True)
    pages = {"/v1/models": {"data": [{"id": "m", "max_model_len": WINDOW}]}}

    async def ask(url):
        async with httpx2.AsyncClient(transport=AsyncTransport()) as http:
            chat = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="k", http_client=http)
            assert [each.id async for each in chat.models.list()] == ["m"]
            assert (await chat.chat.completions.create(**book(1))).choices[0].message.content
            client = anthropic.AsyncAnthropic(base_url=url, api_key="k", http_client=http)
            request = convert(book(20), "anthropic")
            if not stream:
                return await client.messages.create(**request)
            async with client.messages.stream(**request) as events:
                return await events.get_final_message()

    with Provider(model, window=WINDOW, pages=pages) as provider:
        reply = asyncio.run(ask(provider.url))
    assert (reply.content[-1].text, provider.refusals) == ("The end.", [])
    assert page(1) in provider.seen[-1].text and RECALL not in reply.to_json()


def test_closing_a_stream_cancels_the_upstream_call():
    body = {**book(1), "stream": True}

    async def leave(url):
        async with httpx2.AsyncClient(transport=AsyncTransport(WINDOW)) as http:
            async with http.stream("POST", url, json=body) as response:
                assert await anext(response.aiter_bytes())
            assert await asyncio.to_thread(provider.seen[1].hung_up.wait, 10)

    with Provider(lambda seen: unfinished(seen, HANG)) as provider:
        url = f"{provider.url}/v1/chat/completions"
        with httpx2.Client(transport=Transport(WINDOW)) as http:
            with http.stream("POST", url, json=body) as response:
                assert next(response.iter_bytes())
            assert provider.seen[0].hung_up.wait(10)
        asyncio.run(leave(url))


def test_network_errors_and_timeouts_are_the_clients_own():
    async def ask(url):
        async with httpx2.AsyncClient(transport=AsyncTransport(WINDOW), timeout=0.2) as http:
            await http.post(url, json=book(1))

    with Provider(lambda seen: unfinished(seen, HANG) if seen.streamed else Say()) as provider:
        url, http = (
            f"{provider.url}/v1/chat/completions",
            httpx2.Client(transport=Transport(WINDOW)),
        )
        with http, pytest.raises(httpx2.ReadTimeout):
            http.post(url, json={**book(1), "stream": True}, timeout=0.2)
    with pytest.raises(httpx2.ConnectError):
        asyncio.run(ask(url))


def test_the_example_in_the_docs(monkeypatch):
    manual = Path(__file__).parents[2].joinpath("docs", "proxy.md").read_text()
    names = {}
    with Provider() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "k")
        exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    assert names["reply"].choices[0].message.content == "Done."
