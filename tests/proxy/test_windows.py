"""Finding each model's window."""

import pytest

from tests.proxy.rig import WINDOW, book, post, proxy
from tests.support.formats import convert
from tests.support.provider import Provider, Raw, Say

OTHER = {"id": "other", "name": "other", "max_model_len": 99, "context_length": 99}
SERVERS = {
    "llama.cpp": {"/props": {"default_generation_settings": {"n_ctx": WINDOW}}},
    "vLLM": {"/v1/models": {"data": [OTHER, {"id": "m", "max_model_len": WINDOW}]}},
    "OpenRouter": {"/v1/models": {"data": [OTHER, {"id": "m", "context_length": WINDOW}]}},
    "Ollama": {
        "/v1/models": {"data": [{"id": "m:latest"}]},
        "/api/ps": {"models": [OTHER, {"name": "m:latest", "context_length": WINDOW}]},
    },
    "LM Studio": {
        "/props": Raw(200, [b"<html>"]),
        "/api/v0/models": {"data": [7, {"id": "m", "loaded_context_length": WINDOW}]},
    },
}


@pytest.mark.parametrize("server", SERVERS)
def test_the_server_is_asked_once(server):
    provider = Provider(window=WINDOW, pages=SERVERS[server])
    with provider, proxy(f"{provider.url}/v1", window=None) as running:
        post(running, book(20), headers={"authorization": "Bearer k"})
        asked = len(provider.others)
        assert post(running, book(21)).status_code == 200
    assert (provider.refusals, len(provider.others)) == ([], asked)
    assert provider.others[0].headers["authorization"] == "Bearer k"


@pytest.mark.parametrize(
    ("format", "path", "page"),
    [
        ("anthropic", "/v1/messages", {"/v1/models/m": {"max_input_tokens": WINDOW}}),
        ("gemini", "/v1/models/m:generateContent", {"/v1/models/m": {"inputTokenLimit": WINDOW}}),
    ],
)
def test_a_models_own_page_gives_its_window(format, path, page):
    with Provider(window=WINDOW, pages=page) as provider, proxy(provider.url, None) as running:
        assert post(running, convert(book(20), format), path).status_code == 200
    assert provider.refusals == []


def test_ollama_is_asked_again_once_it_has_loaded_the_model():
    with Provider(window=WINDOW) as provider, proxy(provider.url, window=None) as running:
        post(running, book(1))
        provider.pages = SERVERS["Ollama"]
        post(running, book(20))
    assert provider.refusals == []


def test_the_flag_wins_and_an_overflow_corrects_it_for_that_model_alone():
    provider = Provider(window=WINDOW, pages=SERVERS["vLLM"])
    with provider, proxy(provider.url, window=50_000) as running:
        post(running, book(20))
        provider.window = 50_000
        post(running, book(20, tag=" Again."))
        post(running, {**book(20, tag=" Wider."), "model": "wide"})
    assert [seen.tokens > WINDOW for seen in provider.seen] == [True, False, False, True]
    assert provider.others == []


@pytest.mark.parametrize("first", [1, 40], ids=["growing into it", "far past it at once"])
def test_a_server_that_truncates_silently_is_noticed(first, caplog):
    provider = Provider(lambda seen: Say("Fine.", usage=min(seen.tokens, WINDOW)))
    with provider, proxy(provider.url, window=None) as running:
        for pages in range(first, 45):
            post(running, book(pages))
    assert 1 <= sum(seen.tokens > WINDOW for seen in provider.seen) <= 3
    assert provider.seen[-1].tokens <= WINDOW
    assert "truncate silently" in caplog.text


@pytest.mark.parametrize("counting", ["truly", "a constant", "only what is new"])
def test_other_ways_to_count_are_not_taken_for_truncation(counting):
    def script(seen):
        before = provider.seen[-2].tokens if len(provider.seen) > 1 else 0
        return Say(
            "Fine.", usage={"truly": None, "a constant": 10}.get(counting, seen.tokens - before)
        )

    with Provider(script) as provider, proxy(provider.url, window=None) as running:
        for pages in range(8, 40, 3):
            post(running, book(pages))
    assert running.service.tally.cuts == 0


def test_a_server_wrongly_suspected_of_truncating_gets_its_window_back():
    counts = iter([3_000, 200])
    provider = Provider(lambda _: Say("Fine.", usage=next(counts, None)))
    with provider, proxy(provider.url, window=None) as running:
        for pages in (30, 31, 60):
            post(running, book(pages))
    assert provider.seen[1].tokens < 3_000 < provider.seen[2].tokens
