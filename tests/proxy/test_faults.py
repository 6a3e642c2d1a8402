"""An upstream that hangs, drops or sends nonsense; a client that leaves; faults of our own."""

import gzip
import json
import logging
import random
import socket
import threading
from dataclasses import dataclass

import httpx2
import pytest

from backfold.proxy import exchange, server
from tests.proxy.agents import AGENTS
from tests.proxy.rig import CLIENT, RECALL, WINDOW, Reader, book, post, proxy
from tests.support.formats import FORMATS, convert
from tests.support.provider import HANG, Provider, Raw, Say, render

PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/g:streamGenerateContent?alt=sse",
}


def unfinished(seen, *then, drop=False):
    reply = render(seen, Say("The start of it."))
    first = next(n for n, chunk in enumerate(reply.chunks) if b"The star" in chunk)
    return Raw(200, [*reply.chunks[: first + 1], b'data: {"half', *then], reply.headers, drop)


@pytest.mark.parametrize("format", AGENTS)
@pytest.mark.parametrize("fault", ["drops", "goes silent"])
def test_a_stream_that_breaks_off_raises_in_the_client(format, fault):
    def script(seen):
        return unfinished(seen, drop=True) if fault == "drops" else unfinished(seen, HANG)

    silence = 30 if fault == "drops" else 0.5
    with Provider(script) as provider, proxy(provider.url, silence=silence) as running:
        agent = AGENTS[format](running.url, stream=True)
        with pytest.raises(Exception, match="Backfold: The connection to"):
            agent.step()


def test_an_upstream_that_hangs_or_is_down_gives_a_gateway_error():
    with Provider(lambda _: Raw(chunks=[HANG])) as provider, proxy(provider.url, silence=0.3) as p:
        response = post(p, book(1))
        assert (response.status_code, provider.seen[0].hung_up.wait(10)) == (504, True)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with proxy(f"http://127.0.0.1:{closed.getsockname()[1]}", window=None) as running:
            response = post(running, convert(book(1), "anthropic"), "/v1/messages")
    assert (response.status_code, response.json()["error"]["type"]) == (502, "api_error")


def test_a_download_that_breaks_off_is_not_passed_off_as_whole():
    provider = Provider(pages={"/v1/files/f": Raw(200, [b"half"], drop=True)})
    with provider, proxy(provider.url) as running, pytest.raises(httpx2.RemoteProtocolError):
        CLIENT.get(f"{running.url}/v1/files/f")


@pytest.mark.parametrize("when", ["waiting", "streaming"])
def test_a_client_that_leaves_cancels_the_upstream_call(when):
    asked = threading.Event()

    def script(seen):
        asked.set()
        return Raw(chunks=[HANG]) if when == "waiting" else unfinished(seen, HANG)

    body = json.dumps({**book(1), "stream": True}).encode()
    with Provider(script) as provider, proxy(provider.url) as running:
        with socket.create_connection(("127.0.0.1", httpx2.URL(running.url).port)) as client:
            head = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d"
            client.sendall(head % len(body) + b"\r\n\r\n" + body)
            assert asked.wait(10) and (when == "waiting" or client.recv(1))
        assert provider.seen[0].hung_up.wait(10)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "reply",
    [
        Raw(200, [b"<html>\xff\xfe"], {"content-type": "text/html"}),
        Raw(200, [b'{"choices": 7, "usage": [1]}']),
        Raw(200, [b"[" * 100_000]),
        Raw(
            200, [b'data: {"choices": [7]}\n\ndata: 1\n\nda'], {"content-type": "text/event-stream"}
        ),
        Raw(429, [b'{"error": {"message": "Rate limit: too many tokens per minute"}}']),
        Raw(500, []),
    ],
)
def test_nonsense_and_other_errors_reach_the_client_as_they_are(reply, stream):
    with Provider(lambda _: reply) as provider, proxy(provider.url) as running:
        response = post(running, {**book(20), "stream": stream})
    assert (response.status_code, response.content) == (reply.status, b"".join(reply.chunks))
    assert len(provider.seen) == 1


@pytest.mark.parametrize("format", FORMATS)
def test_spoilt_recall_streams_never_break_the_proxy(format):
    rng = random.Random(format)

    def spoilt(value):
        if rng.random() < 0.03:
            return rng.choice([None, 7, "x", [], {}, [None], {"index": "y"}, True])
        if isinstance(value, dict):
            return {key: spoilt(each) for key, each in value.items() if rng.random() > 0.02}
        return [spoilt(each) for each in value] if isinstance(value, list) else value

    def script(seen):
        calls = rng.sample([(RECALL, {"query": "latch"}), ("read", {"page": 1})], rng.randrange(3))
        reply = render(seen, Say("Some text.", calls, "Hm."))
        payloads = [chunk.partition(b"data: ")[2] for chunk in reply.chunks]
        events = [spoilt(json.loads(data)) for data in payloads if data.startswith(b"{")]
        return Raw(200, [f"data: {json.dumps(e)}\n\n".encode() for e in events], reply.headers)

    body = {**convert(book(20), format), "stream": True}
    with Provider(script) as provider, proxy(provider.url) as running:
        statuses = {post(running, body, PATHS[format]).status_code for _ in range(40)}
    assert statuses <= {200, 502}
    assert running.service.tally.recalls > 0


@pytest.mark.parametrize("format", AGENTS)
def test_an_error_in_a_recall_round_ends_the_stream_with_that_error(format):
    reader = Reader(24, recall=True)
    busy = Raw(529, [b'{"error": {"code": 529, "type": "overloaded_error", "message": "Busy."}}'])
    provider = Provider(lambda seen: busy if reader.stage == "read" else reader(seen))
    with provider, proxy(provider.url) as running, pytest.raises(Exception, match=r"Busy\."):
        AGENTS[format](running.url, stream=True).run()


def test_a_provider_that_always_overflows_is_tried_a_few_times_only():
    refusal = Raw(400, [b'{"error": {"code": "context_length_exceeded"}}'])
    with Provider(lambda _: refusal) as provider, proxy(provider.url, window=50_000) as running:
        response = post(running, book(60))
    sizes = [seen.tokens for seen in provider.seen]
    assert response.json()["error"]["code"] == "context_length_exceeded"
    assert sizes == sorted(set(sizes), reverse=True) and 2 <= len(sizes) <= 4


@dataclass(frozen=True)
class Broken:
    name = "broken"
    needs_summarizer = False

    def plan(self, situation):
        raise RuntimeError(situation.history[0].text)


def test_on_a_fault_of_ours_the_original_goes_on_and_the_log_has_no_text(caplog):
    body = json.dumps(book(3)).encode()
    with Provider() as provider, proxy(provider.url, policy=Broken()) as running:
        assert post(running, body).status_code == 200
    assert provider.seen[0].raw == body
    assert "RuntimeError in test_faults.py" in caplog.text and "book" not in caplog.text


def test_without_its_store_no_address_is_shown(tmp_path, caplog):
    body = json.dumps(book(20)).encode()
    with Provider() as provider, proxy(provider.url, store=tmp_path) as running:
        assert post(running, body).status_code == 200
    assert provider.seen[0].raw == body
    assert [record.levelno for record in caplog.records] == [logging.ERROR]


@pytest.mark.parametrize("body", [b"", b"{", b"[1]", b'{"messages": 1}', b'{"messages": [{}]}'])
def test_a_malformed_request_is_for_the_provider_to_refuse(body):
    with Provider() as provider, proxy(provider.url) as running:
        assert "Backfold" not in post(running, body).text
    assert provider.seen[0].raw == body


def test_limits_apply_after_decompression(monkeypatch):
    monkeypatch.setattr(server, "MAX_BODY_BYTES", 2**20)
    monkeypatch.setattr(exchange, "MAX_BODY_BYTES", 2**20)
    packed, zipped = gzip.compress(b" " * 2**25), {"content-encoding": "gzip"}
    with Provider(lambda _: Raw(200, [packed], zipped)) as provider, proxy(provider.url) as running:
        assert post(running, packed, headers=zipped).status_code == 413
        assert post(running, b"not gzip", headers=zipped).status_code == 400
        assert "nested" in post(running, b"[" * 100_000).json()["error"]["message"]
        assert provider.seen == []
        assert "reply is over" in post(running, book(1)).json()["error"]["message"]


def test_a_slow_summary_holds_up_no_other_conversation():
    asked, released = threading.Event(), threading.Event()

    def summarizer(_):
        asked.set()
        released.wait(20)
        return "All is well."

    provider = Provider(window=WINDOW)
    with provider, proxy(provider.url, policy="openhands", summarizer=summarizer) as running:
        slow = threading.Thread(target=post, args=(running, book(20)))
        slow.start()
        assert asked.wait(10)
        assert post(running, book(1, tag=" Another."), timeout=10).status_code == 200
        assert len(provider.seen) == 1
        released.set()
        slow.join()
    assert "All is well." in provider.seen[1].text
