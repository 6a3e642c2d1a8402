"""What must go through unchanged, and when the proxy keeps its hands off."""

import gzip
import json
import logging
import threading

import pytest

from backfold.proxy.routes import route_of, upstream_url
from tests.proxy.rig import CLIENT, RECALL, TASK, WINDOW, book, page, post, proxy
from tests.support.formats import convert
from tests.support.provider import Provider, Raw, Say, render

EVENTS = {"content-type": "text/event-stream"}


@pytest.fixture
def rig():
    with Provider(window=WINDOW) as provider, proxy(provider.url) as running:
        yield provider, running


def test_a_request_that_fits_and_its_reply_keep_their_bytes_and_headers(rig):
    provider, running = rig
    body = b'{ "model":"m", "x":1.10,\r\n"messages":[{"role":"user","content":"h\\u00e9"}]}'
    reply = b'{ "choices" : [], "odd": 1.50 }'
    provider.script = lambda _: Raw(200, [reply], {"x-request-id": "r1", "set-cookie": "a=b"})
    for _ in range(2):
        sent = {"authorization": "Bearer k", "x-odd": "1"}
        response = post(running, body, "/v1/chat/completions?a=%2F&b", headers=sent)
        seen = provider.seen[-1]
        assert (seen.raw, seen.path) == (body, "/v1/chat/completions?a=%2F&b")
        assert sent.items() <= seen.headers.items() and "cookie" not in seen.headers
        assert (response.content, response.headers["x-request-id"]) == (reply, "r1")
        CLIENT.cookies.clear()


def test_other_paths_pass_through_even_compressed_or_redirected(rig):
    provider, running = rig
    provider.pages["/v1/files"] = Raw(201, [gzip.compress(b"made")], {"content-encoding": "gzip"})
    provider.pages["/v1/moved"] = Raw(307, [], {"location": f"{provider.url}/v1/files"})
    assert post(running, b"\0\xff" * 100_000, "/v1/files").content == b"made"
    assert provider.others[-1].raw == b"\0\xff" * 100_000
    assert provider.others[-1].headers["content-length"] == "200000"
    assert CLIENT.get(f"{running.url}/v1/moved").status_code == 307
    assert CLIENT.delete(f"{running.url}/v1/responses/r1").status_code == 404
    assert [seen.method for seen in provider.others] == ["POST", "GET", "DELETE"]


@pytest.mark.parametrize("pages", [1, 20], ids=["uncut", "with recall on offer"])
def test_a_stream_comes_as_it_arrives_and_byte_for_byte(rig, pages):
    provider, running = rig
    released, sent = threading.Event(), []

    def slowly(seen):
        sent[:] = [b": hello\r\n\r\n", *render(seen, Say("First, then the rest.")).chunks]
        return Raw(200, [*sent[:3], released, *sent[3:]], EVENTS)

    provider.script = slowly
    body = {**book(pages), "stream": True}
    with CLIENT.stream(
        "POST", f"{running.url}/v1/chat/completions", json=body, timeout=10
    ) as reply:
        received = b""
        for chunk in reply.iter_bytes():
            received += chunk
            if b"First" in received:
                released.set()
    assert received == b"".join(sent)


def test_odd_values_survive_a_cut(rig):
    provider, running = rig
    for odd in (10**30, "half \ud83d", float("inf")):
        body = {**book(20), "odd": [odd, "é😀"]}
        body["messages"][-1]["unknown"] = odd
        assert post(running, body).status_code == 200
        sent = provider.seen[-1].body
        assert len(sent["messages"]) < 20
        assert (sent["odd"], sent["messages"][-1]["unknown"]) == ([odd, "é😀"], odd)


def test_a_compressed_request_is_compacted(rig):
    provider, running = rig
    body = gzip.compress(json.dumps(book(20)).encode())
    assert post(running, body, headers={"content-encoding": "gzip"}).status_code == 200
    assert "content-encoding" not in provider.seen[-1].headers


@pytest.mark.parametrize(
    "change",
    [
        {"tools": []},
        {"tool_choice": "required"},
        {"tool_choice": {"type": "function", "function": {"name": "read"}}},
        {"n": 2},
    ],
)
def test_recall_is_not_offered_without_a_free_choice_of_tools(rig, change):
    provider, running = rig
    assert post(running, book(20) | change).status_code == 200
    assert RECALL not in provider.seen[-1].raw.decode()


def test_recall_is_offered_from_the_first_cut_unless_turned_off(rig):
    provider, running = rig
    with proxy(provider.url, recall=False) as without:
        for through, pages in ((running, 2), (running, 20), (without, 20)):
            post(through, book(pages))
    assert [RECALL in seen.raw.decode() for seen in provider.seen] == [False, True, False]


def test_a_client_that_has_the_recall_tool_gets_its_calls(rig):
    provider, running = rig
    provider.script = lambda _: Say(calls=[(RECALL, {"query": "latch"})])
    body = book(20)
    body["tools"].append({"type": "function", "function": {"name": RECALL}})
    assert RECALL in post(running, body).text
    assert [seen.body["tools"] for seen in provider.seen] == [body["tools"]]


def test_side_requests_sub_agents_and_a_clients_own_compaction_leave_the_prefix_alone(rig):
    provider, running = rig
    main = book(20)
    summarise = {"role": "user", "content": "Summarise all this."}
    restarted = [main["messages"][0], {"role": "user", "content": "So far: 20 pages."}]
    others = (
        {"model": "m", "messages": [{"role": "user", "content": f"A title for: {TASK}"}]},
        {"model": "m", "messages": [*main["messages"], summarise]},
        book(20, tag=" (a sub-agent)"),
        {**main, "messages": restarted + main["messages"][-2:]},
    )
    for body in (main, *others, book(21)):
        assert post(running, body).status_code == 200
    first, title, summary, _, compacted, last = provider.seen
    assert (title.body, compacted.body) == (others[0], others[3])
    assert summary.items == [*first.items, summarise]
    assert last.items[:-2] == first.items


def test_history_on_the_server_passes_and_so_does_its_overflow(rig):
    provider, running = rig
    body = json.dumps({**convert(book(20), "responses"), "previous_response_id": "r"}).encode()
    assert "context_length_exceeded" in post(running, body, "/v1/responses").text
    assert [seen.raw for seen in provider.seen] == [body]


def test_the_providers_own_compaction_gets_a_history_that_fits(rig):
    provider, running = rig
    assert post(running, convert(book(20), "responses"), "/v1/responses/compact").status_code == 200
    assert provider.refusals == []


def test_gemini_counts_the_compacted_request(rig):
    _, running = rig
    request = {**convert(book(20), "gemini"), "model": "models/g"}
    path = "/v1beta/models/g:countTokens"
    assert (
        0 < post(running, {"generateContentRequest": request}, path).json()["totalTokens"] < WINDOW
    )
    assert running.service.archive.conversations("local") == []


def test_a_websocket_is_declined_at_once(rig):
    provider, running = rig
    upgrade = {"connection": "Upgrade", "upgrade": "websocket"}
    assert CLIENT.get(f"{running.url}/v1/responses", headers=upgrade).status_code == 426
    assert provider.others == []


def test_shadow_changes_and_stores_nothing(tmp_path, caplog):
    caplog.set_level(logging.INFO, "backfold")
    body = json.dumps(book(20)).encode()
    with Provider() as provider, proxy(provider.url, shadow=True, store=tmp_path / "s") as running:
        post(running, body)
        health = CLIENT.get(f"{running.url}/backfold/health").json()
    assert provider.seen[0].raw == body
    assert health["cuts"] == 1 and health["tokens_sent"] < WINDOW < health["tokens_received"]
    assert "Would cut" in caplog.text and page(0)[:30] not in caplog.text
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("upstream", "target", "expected"),
    [
        ("http://h/v1", "/v1/chat/completions", "http://h/v1/chat/completions"),
        ("http://h/v1", "/chat/completions", "http://h/v1/chat/completions"),
        ("http://h", "/v1/messages?beta=true", "http://h/v1/messages?beta=true"),
        ("http://v1", "/v1/messages", "http://v1/v1/messages"),
        ("http://h/api/v4", "/v1/chat/completions", "http://h/api/v4/chat/completions"),
        ("http://h/v1beta/openai", "/v1/models", "http://h/v1beta/openai/models"),
        ("http://h/openai", "/v1/models", "http://h/openai/v1/models"),
        ("http://h/v1/me/anthropic", "/v1/messages", "http://h/v1/me/anthropic/v1/messages"),
        ("http://h/v1", "/v1beta/models", "http://h/v1beta/models"),
        ("http://h", "//other/v1", "http://h//other/v1"),
    ],
)
def test_the_base_url_may_hold_the_version_or_not(upstream, target, expected):
    assert upstream_url(upstream, target) == expected


def test_stored_messages_are_not_taken_for_a_request():
    assert route_of("POST", "http://h/v1/threads/t1/messages") is None
    assert route_of("POST", "http://h/v1/messages/batches") is None
    assert route_of("GET", "http://h/v1/chat/completions") is None
