import asyncio
import contextvars
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessage

from backfold import AsyncCompactor, Compactor, SettingsError, SummaryError
from backfold.core.policy import SummaryRequest
from backfold.summarizers import Reply, Summarizer
from tests.store.talk import WINDOW, SummaryOnly, assert_sound, body, talk
from tests.support.tokenizer import true_tokens

ASK = SummaryRequest(system="Be brief.", before="<", transcript="What happened.", after=">")


def blocking(summarizer, request=ASK):
    return summarizer.summarize(request)


def awaited(summarizer, request=ASK):
    return asyncio.run(summarizer.asummarize(request))


def echo(messages):
    return " ".join(message["content"] for message in messages)


async def async_echo(messages):
    await asyncio.sleep(0)
    return echo(messages)


@pytest.mark.parametrize("run", [blocking, awaited])
@pytest.mark.parametrize("source", [echo, async_echo, lambda messages: async_echo(messages)])
def test_either_kind_of_callable_serves_either_kind_of_caller(run, source):
    assert run(Summarizer(source)) == "Be brief. <What happened.>"


def test_a_blocking_caller_runs_an_async_callable_on_the_programs_own_loop():
    async def source(messages):
        return str(id(asyncio.get_running_loop()))

    async def main():
        summarizer = Summarizer(source)
        summarizer.loop = loop = asyncio.get_running_loop()
        assert await asyncio.to_thread(blocking, summarizer) == str(id(loop))
        assert blocking(summarizer) != str(id(loop))  # From the loop itself, that would deadlock.

    asyncio.run(main())


def test_the_callers_context_reaches_the_callable():
    trace = contextvars.ContextVar("trace")
    trace.set("span 7")
    assert blocking(Summarizer(lambda messages: trace.get())) == "span 7"


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ("", "empty"),
        (" \n", "empty"),
        (None, "empty"),
        ("<think>Hm.</think>\n", "empty"),
        ("<think>Let me see", "cut off"),
        (Reply("The user wan", "length"), "cut off"),
        (Reply("The user wan", "MAX_TOKENS"), "cut off"),
        (Reply("The user wan", "a reason of the future"), "cut off"),
        (AIMessage("The user wan", response_metadata={"stop_reason": "max_tokens"}), "cut off"),
        (Reply("No.", "refusal"), "refusal"),
        ({"choices": [{"message": {"content": None, "refusal": "No."}}]}, "refusal"),
        ("I'm sorry, but I can't help with that.", "refusal"),
        (AIMessage("Reading.", tool_calls=[{"name": "read", "args": {}, "id": "1"}]), "tool call"),
        ('<tool_call>{"name": "read"}</tool_call>', "tool call"),
        ({"choices": 7}, "not a model's response"),
        ({"content": [{"type": "text", "text": 7}]}, "not a model's response"),
    ],
)
def test_a_reply_that_is_no_whole_summary_commits_nothing(reply, problem):
    compactor = Compactor(WINDOW, policy=SummaryOnly(), summarizer=lambda messages: reply)
    prepared = compactor.prepare(body(talk()))
    assert problem in prepared.objection and prepared.step.checkpoint.policy == "fold"
    assert "The user wan" not in str(prepared.request)
    assert_sound(prepared, compactor)


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Done."),
        Reply("Done.", "end_turn"),
        "<think>Hm.</think>\n\nDone.",
        AIMessage("Done.", response_metadata={"finish_reason": "stop"}),
        AIMessage(["Do", {"type": "text", "text": "ne."}]),
        {"content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Done."}]},
    ],
)
def test_a_whole_reply_is_accepted(reply):
    assert blocking(Summarizer(lambda messages: reply)) == "Done."


def test_an_errors_text_reaches_neither_the_request_nor_the_store():
    def source(messages):
        raise RuntimeError("bad key hunter2")

    async def main():
        compactor = AsyncCompactor(WINDOW, policy=SummaryOnly(), summarizer=source)
        return await compactor.prepare(body(talk()))

    prepared = asyncio.run(main())
    assert "raised RuntimeError" in prepared.explain()
    assert "hunter2" not in prepared.step.checkpoint.to_json()


@pytest.mark.parametrize("run", [blocking, awaited])
def test_a_callable_that_hangs_meets_the_deadline(run):
    release = threading.Event()
    with pytest.raises(SummaryError, match=r"within 0\.05 seconds"):
        run(Summarizer(lambda messages: release.wait(), deadline=0.05))
    release.set()


def test_close_cancels_what_a_thread_is_waiting_for():
    started, cancelled = threading.Event(), threading.Event()

    async def source(messages):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    summarizer = Summarizer(source)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(blocking, summarizer)
        started.wait(10)
        summarizer.close()
        with pytest.raises(SummaryError, match="cancelled"):
            waiting.result(10)
    assert cancelled.wait(10)


def test_three_failures_in_a_row_bring_a_pause_that_ends(monkeypatch):
    replies = iter(["", "", "Fine.", "", "", "", "Back."])
    summarizer, outcomes = Summarizer(lambda messages: next(replies)), []
    for _ in range(7):
        try:
            outcomes.append(blocking(summarizer))
        except SummaryError as error:
            outcomes.append("paused" if "paused" in str(error) else "failed")
    assert outcomes == ["failed", "failed", "Fine.", "failed", "failed", "failed", "paused"]
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + 61)
    assert awaited(summarizer) == "Back."


@pytest.mark.parametrize(
    "line", ["Line {} of the log.\n", "第{}行の記録です。", "x9Qz{}Zk", "{} 🙂🙃 "], ids=ascii
)
def test_a_long_transcript_is_read_whole_in_requests_that_fit(line):
    transcript, seen = "".join(line.format(number) for number in range(2_000)), []

    def source(messages):
        seen.append(echo(messages))
        return f"Note {len(seen)}."

    request = SummaryRequest(before="Summarise: ", transcript=transcript, window=2_000)
    summary = blocking(Summarizer(source), request)
    *parts, last = seen
    assert summary == f"Note {len(seen)}." and max(map(true_tokens, seen)) <= 1_500
    assert "".join(re.search(r"(?s)<part>\n(.*)\n</part>", p)[1] for p in parts) == transcript
    assert last.startswith("Summarise: ") and last.count("Note ") == len(parts) > 5


@pytest.mark.parametrize(("window", "problem"), [(100, "too small"), (4_000, "stayed too long")])
def test_splitting_that_cannot_succeed_stops(window, problem):
    with pytest.raises(SummaryError, match=problem):
        blocking(Summarizer(echo, window=window), SummaryRequest(transcript="word " * 9_000))


def test_credentials_are_masked_unless_that_is_turned_off():
    request = SummaryRequest(before="PASSWORD=opensesame ", transcript="key: ghp_" + "a1" * 18)
    assert blocking(Summarizer(echo), request) == "PASSWORD=[masked] key: [masked]"
    assert "opensesame" in blocking(Summarizer(echo, mask=False), request)


def test_a_models_name_is_not_a_summariser():
    with pytest.raises(SettingsError, match="Endpoint"):
        Compactor(WINDOW, summarizer="gpt-5-mini")


def test_a_program_loads_only_what_it_uses_and_ends_despite_a_hung_callable():
    program = """if True:
        import sys, time
        from backfold import Compactor, SummaryError
        from backfold.core.policy import SummaryRequest
        from backfold.summarizers import Summarizer
        assert not {"asyncio", "httpx2", "psycopg"} & set(sys.modules)
        hanging = Summarizer(lambda _: time.sleep(600), deadline=0.01)
        try:
            hanging.summarize(SummaryRequest(transcript=""))
        except SummaryError:
            print("httpx2" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", program], timeout=60).strip() == b"False"
