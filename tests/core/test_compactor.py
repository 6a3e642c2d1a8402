"""Recovery, recall and wrong input, through the library's front door."""

import asyncio
import subprocess
import sys

import pytest

from backfold import (
    AddressError,
    AsyncCompactor,
    BudgetError,
    Compactor,
    FormatError,
    LimitError,
    SettingsError,
)
from backfold.core.limits import MAX_HITS, MAX_MESSAGES, MAX_PAGE_CHARS, MAX_QUERY_CHARS
from tests.policies.conversations import OVERFLOW, chat, output, step, turns, user
from tests.support.tokenizer import true_tokens
from tests.support.validators import size


def refusal(request, limit):
    tokens = size(request, "chat")
    return ValueError(f"prompt is too long: {tokens} tokens > {limit} maximum")


def test_a_refusal_with_numbers_teaches_the_true_window():
    compactor, messages = Compactor(200_000, reserve=1_000), turns(10)
    prepared = compactor.prepare(chat(messages, model="m"))
    recovered = compactor.recover(prepared, refusal(prepared.request, 20_000))
    assert recovered.compacted and size(recovered.request, "chat") <= 19_000
    assert size(compactor.prepare(chat(turns(9, 50), model="m")).request, "chat") <= 19_000
    assert not compactor.prepare(chat(turns(9, 70), model="other")).changed


def test_recovery_without_numbers_is_strictly_smaller_and_bounded():
    compactor = Compactor(200_000)
    prepared = compactor.prepare(chat(turns(10)))
    sizes = [size(prepared.request, "chat")]
    with pytest.raises(BudgetError, match="still refuses the request after 3 cuts"):
        while True:
            prepared = compactor.recover(prepared, OVERFLOW)
            sizes.append(size(prepared.request, "chat"))
    assert len(sizes) == 4 and sizes == sorted(set(sizes), reverse=True)


def test_an_error_that_is_not_an_overflow_is_raised_as_it_is():
    compactor, error = Compactor(64_000), RuntimeError("429: too many tokens per minute")
    with pytest.raises(RuntimeError) as raised:
        compactor.recover(compactor.prepare(chat(turns(1))), error)
    assert raised.value is error


def test_an_exact_counter_lets_a_request_come_closer_to_the_limit():
    body = chat(turns(4))
    window = int(size(body, "chat") * 1.05)
    assert Compactor(window, reserve=0).prepare(body).changed
    assert not Compactor(window, reserve=0, counter=true_tokens).prepare(body).changed


def test_the_recall_tool_searches_pages_and_stays_within_its_conversation():
    compactor, log = Compactor(64_000), output("needle", 8_000)
    mine = compactor.prepare(chat([user("Go."), *step("bash", log, command="./run")]))
    address = compactor.answer_recall(mine, '{"query": "NEEDLE 7999"}').split()[0]
    pages = [compactor.answer_recall(mine, {"address": address})]
    assert pages[0].startswith(log[:MAX_PAGE_CHARS])
    assert pages[0].endswith(f"Continue with offset={MAX_PAGE_CHARS}.]")
    assert compactor.answer_recall(mine, {"address": address, "offset": len(log) - 9}) == log[-9:]
    other = compactor.prepare(chat([user("Hello.")]))
    assert "has nothing at" in compactor.answer_recall(other, {"address": address})
    assert "No match" in compactor.answer_recall(other, {"query": "needle"})
    assert "must be a JSON object" in compactor.answer_recall(mine, "[")


def test_the_async_compactor_sends_the_same_and_forgets():
    async def run(body):
        async with AsyncCompactor(16_000) as compactor:
            prepared = await compactor.prepare(body)
            (hit,) = await compactor.search(prepared, "Request 0:")
            assert await compactor.recall(hit.address) == body["messages"][1]["content"]
            await compactor.forget(prepared)
            with pytest.raises(AddressError):
                await compactor.recall(hit.address)
            return prepared.request

    body = chat(turns(8))
    assert asyncio.run(run(body)) == Compactor(16_000).prepare(body).request


@pytest.mark.parametrize(
    ("body", "error", "words"),
    [
        ([user("Hi.")], FormatError, "must be a dict, not a list"),
        ({"messages": []}, FormatError, "has no messages"),
        (chat([]), FormatError, "only system text"),
        ({"messages": [user("Hi."), "Hi."]}, FormatError, "Message 2"),
        ({"messages": [user({1, 2})]}, FormatError, "holds a set"),
        ({"messages": [user("Hi.")] * (MAX_MESSAGES + 1)}, LimitError, "200,000 messages"),
        ({"messages": [user("Hi.")], "model": "mystery"}, SettingsError, "Set `window`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_request_is_told_why(body, error, words):
    with pytest.raises(error, match=words):
        Compactor().prepare(body)


@pytest.mark.parametrize(
    "settings",
    [
        {"window": 0},
        {"window": "64k"},
        {"window": 9, "reserve": 9},
        {"policy": "x"},
        {"format": "x"},
    ],
)
def test_a_wrong_setting_is_refused_at_once(settings):
    with pytest.raises(SettingsError):
        Compactor(**settings)


def test_searches_have_limits():
    compactor = Compactor(64_000)
    prepared = compactor.prepare(chat(turns(1)))
    with pytest.raises(LimitError, match="Shorten it"):
        compactor.search(prepared, "x" * (MAX_QUERY_CHARS + 1))
    with pytest.raises(LimitError, match="between 1 and 1,000"):
        compactor.search(prepared, "x", MAX_HITS + 1)


def test_the_library_loads_no_heavy_package():
    program = (
        "import sys; from backfold import Compactor;"
        "Compactor(9_000).prepare({'messages': [{'role': 'user', 'content': 'word ' * 20_000}]});"
        "print({'aiohttp', 'click', 'httpx2', 'jinja2', 'rich'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
