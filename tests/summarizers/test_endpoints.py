"""The endpoint summariser and the official SDKs, against a mock provider on loopback."""

import asyncio
import socket
import traceback

import anthropic
import click
import openai
import pytest
from click.testing import CliRunner

from backfold import AsyncCompactor, Compactor, SettingsError, SummaryError
from backfold.cli import summarizer_options
from backfold.core.policy import SummaryRequest
from backfold.summarizers import Endpoint, Summarizer
from backfold.summarizers import summarizer as guarding
from tests.store.talk import WINDOW, SummaryOnly, assert_sound, body, talk
from tests.support.provider import HANG, Provider, Raw, Say

ASK = SummaryRequest(system="Be brief.", transcript="What happened. \ud83d", max_output=300)
both_formats = pytest.mark.parametrize("format", ["chat", "anthropic"])


@pytest.fixture(autouse=True)
def _quick_retries_and_known_keys(monkeypatch):
    monkeypatch.setattr(guarding, "FIRST_WAIT_SECONDS", 0.001)
    monkeypatch.delenv("BACKFOLD_SUMMARIZER_KEY", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "for-anthropic")


def in_turn(*replies):
    pending = iter(replies)
    return Provider(lambda seen: next(pending))


def at(provider, format="chat", **settings):
    return Summarizer(Endpoint(provider.url, "m", format=format), **settings)


@both_formats
def test_an_endpoint_writes_the_summary(format, monkeypatch):
    monkeypatch.setenv("BACKFOLD_SUMMARIZER_KEY", "ours\r\n")
    with in_turn(Say("Summary.", thinking="Hm.")) as provider:
        assert at(provider, format).summarize(ASK) == "Summary."
    (seen,) = provider.seen
    assert (seen.format, seen.body["max_tokens"]) == (format, 300) and b"Be brief." in seen.raw
    assert seen.headers.get("x-api-key") == "ours" or seen.headers["authorization"] == "Bearer ours"


@both_formats
def test_a_providers_own_key_is_not_sent_to_another_host(format):
    with Provider() as provider:
        at(provider, format).summarize(ASK)
    assert "for-" not in str(provider.seen[0].headers)


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("/", "/v1/chat/completions"),
        ("/api/v1/", "/api/v1/chat/completions"),
        ("/v1/chat/completions?api-version=1", "/v1/chat/completions?api-version=1"),
        ("/v1/messages", "/v1/messages"),
    ],
)
def test_a_url_may_be_written_as_people_do(given, path):
    with Provider() as provider:
        Summarizer(Endpoint(provider.url + given, "m")).summarize(ASK)
    assert provider.seen[0].path == path


def test_a_url_that_is_none_is_refused_at_once():
    with pytest.raises(SettingsError, match="URL"):
        Endpoint("gpt-5-mini", "m")


@both_formats
@pytest.mark.parametrize(
    ("reply", "problem", "requests"),
    [
        (Say("The user wan", cut_off=True), "cut off", 1),
        (Say("Reading.", calls=[("read", {})]), "tool call", 1),
        (Say(thinking="Hm."), "empty", 1),
        (Raw(200, [b"<html>Sign in</html>"]), "not a model's response", 1),
        (Raw(200, [b'{"error": {"message": "Overloaded"}}']), "not a model's response", 1),
        (Raw(200, [b"[" * 100_000]), "not a model's response", 1),
        (Raw(200, [b" " * 2**20] * 9), "bytes", 1),
        (Raw(200, [b'{"choices": [{"mess'], drop=True), "connection", 3),
        (Raw(503, [b"Overloaded"]), "HTTP 503", 3),
        (Raw(429, [b"Slow down"], {"retry-after": "3600"}), "HTTP 429", 1),
        (Raw(401, [b"Bad key"]), "BACKFOLD_SUMMARIZER_KEY", 1),
        (Raw(307, [], {"location": "/v1/messages"}), "check its URL", 1),
    ],
)
def test_a_faulty_endpoint_costs_neither_the_turn_nor_any_data(format, reply, problem, requests):
    with Provider(lambda seen: reply) as provider:
        compactor = Compactor(WINDOW, policy=SummaryOnly(), summarizer=at(provider, format))
        prepared = compactor.prepare(body(talk()))
    assert problem in prepared.objection and len(provider.seen) == requests
    assert prepared.step.checkpoint.policy == "fold"
    assert_sound(prepared, compactor)


def test_a_passing_failure_is_retried():
    with in_turn(Raw(429, [], {"retry-after": "0"}), Raw(500), Say("At last.")) as provider:
        assert at(provider).summarize(ASK) == "At last."


def test_an_absent_server_is_reported_without_the_key():
    with socket.socket() as bound_but_deaf:
        bound_but_deaf.bind(("127.0.0.1", 0))
        url = f"http://me:sesame@127.0.0.1:{bound_but_deaf.getsockname()[1]}"
        endpoint = Endpoint(url, "m", key="sesame")
        with pytest.raises(SummaryError, match="connection") as caught:
            Summarizer(endpoint).summarize(ASK)
    assert "sesame" not in repr(endpoint) + "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("chunks", [[HANG], [b'{"choices"', HANG]])
def test_an_endpoint_that_hangs_is_hung_up_on_at_the_deadline(chunks):
    with in_turn(Say("Warm."), Raw(200, chunks)) as provider:
        at(provider).summarize(ASK)
        with pytest.raises(SummaryError, match="no reply came"):
            at(provider, deadline=1).summarize(ASK)
        assert provider.seen[1].hung_up.wait(10)


def test_cancelling_a_step_hangs_up_and_commits_nothing():
    async def main(provider):
        compactor = AsyncCompactor(WINDOW, policy=SummaryOnly(), summarizer=at(provider))
        task = asyncio.create_task(compactor.prepare(body(talk())))
        while not provider.seen:
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(provider.seen[0].hung_up.wait, 10)
        assert compactor.sync.engine.archive.conversations("local") == []

    with in_turn(Raw(200, [HANG])) as provider:
        asyncio.run(main(provider))


@both_formats
def test_a_window_smaller_than_assumed_is_learnt_from_the_refusal(format):
    request = SummaryRequest(transcript="A line of the log.\n" * 1_000, window=100_000)
    with Provider(lambda seen: Say("Short."), window=2_000) as provider:
        assert at(provider, format).summarize(request) == "Short."
    assert provider.refusals == ["overflow"]
    assert sum(seen.text.count("A line") for seen in provider.seen[1:]) == 1_000


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_an_sdks_response_is_read_with_its_stop_reason(api):
    def source(messages):
        if api == "anthropic":
            client = anthropic.AsyncAnthropic(base_url=provider.url)
            return client.messages.create(model="m", max_tokens=99, messages=messages[1:])
        client = openai.OpenAI(base_url=provider.url + "/v1")
        if api == "responses":
            return client.responses.create(model="m", input=messages)
        return client.chat.completions.create(model="m", messages=messages)

    with in_turn(Say("Whole.", thinking="Hm."), Say("Hal", cut_off=True)) as provider:
        assert Summarizer(source).summarize(ASK) == "Whole."
        with pytest.raises(SummaryError, match="cut off"):
            Summarizer(source).summarize(ASK)


def test_the_options_give_a_command_one_summariser():
    @click.command()
    @click.argument("word")
    @summarizer_options.summarizer
    def command(word, summarizer):
        click.echo(f"{word} {summarizer and (summarizer.summarize(ASK), summarizer.window)}")

    def run(*arguments):
        return CliRunner().invoke(command, ["got", *arguments]).output

    with Provider() as provider:
        named = ["--summarizer", provider.url, "--summarizer-model", "m"]
        assert run(*named, "--summarizer-window", "8k") == "got ('Done.', 8000)\n"
    assert run() == "got None\n"
    assert "needs --summarizer and --summarizer-model" in run(*named[:2])
