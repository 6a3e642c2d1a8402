"""Threads, tasks and processes on one store, and on one conversation."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from backfold import AsyncCompactor, Compactor, Session
from backfold.core.archive import Query
from backfold.store import open_archive, searching
from tests.store.talk import WINDOW, SummaryOnly, assert_sound, body, talk
from tests.store.test_faults import work


def test_threads_cut_search_and_forget_at_once(store, monkeypatch):
    monkeypatch.setattr(searching, "SCAN_MESSAGES", 10)
    compactors = [Compactor(WINDOW, store=store) for _ in range(2)]

    def agent(number):
        compactor = compactors[number % 2]
        for steps in (14, 24):
            prepared = compactor.prepare(body(talk(f"topic{number}x", steps)))
        assert compactor.engine.archive.search("local", Query.parse(f"topic{number}x row"), 1)
        assert_sound(prepared, compactors[1 - number % 2])
        if number % 3 == 0:
            compactor.forget(prepared)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(agent, range(12)))
    assert [each.length for each in open_archive(store).conversations("local")] == [49] * 8


def test_tasks_share_one_store(store):
    async def main():
        async with AsyncCompactor(WINDOW, store=store) as compactor:
            bodies = [body(talk(f"topic{number % 6}")) for number in range(18)]
            return await asyncio.gather(*map(compactor.prepare, bodies))

    results = asyncio.run(main())
    assert [each.request for each in results] == [each.request for each in results[:6]] * 3
    for prepared in results[:6]:
        assert_sound(prepared, Compactor(WINDOW, store=store))


def test_two_racing_on_one_conversation_send_the_same_summary(store):
    both_have_planned = threading.Barrier(2)

    def agent(name):
        def summarizer(messages):
            both_have_planned.wait(30)
            return f"Written by {name}."

        compactor = Compactor(WINDOW, policy=SummaryOnly(), store=store, summarizer=summarizer)
        return compactor.prepare(body(talk())).request

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(agent, "AB")
    assert first == second and "Written by" in str(first)


def test_processes_race_to_create_cut_and_append(store):
    openings = work("racing", store)
    assert "Written by" in str(openings[0]) and openings == openings[:1] * 6
    assert len(open_archive(store).conversations("local")) == 1 + 6 + 1
    added = sorted(message["content"] for message in Session("one", store=store).messages)
    assert added == [f"{process}.{number}" for process in range(6) for number in range(5)]
