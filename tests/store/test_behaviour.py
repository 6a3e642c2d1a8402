"""What both stores do alike."""

import random

import pytest

from backfold import AddressError, Compactor, Session
from backfold.core import archive as reading
from backfold.core.archive import Query, address
from backfold.core.history import read_history
from backfold.store import open_archive
from backfold.wire import wire_format
from tests.store.talk import WINDOW, assert_sound, body, step, talk

ODD = [
    "NUL \0 inside",
    "a lone \ud83d surrogate",
    "CRLF\r\nand \t tabs \\n \\u0041",
    "Ünïcödé ΣΊΣΥΦΟΣ Привет İstanbul",
    "接続がリセットされました 🙂🙃",
    "100% of a_b \"quoted\" it's '); DROP TABLE messages; --",
    "NEAR(a b) OR x* ^start col:umn C:\\temp\\new ?s %s",
]


def saved(archive, messages, owner="local", format="chat"):
    history = read_history(messages, wire_format(format).read)
    archive.save(owner, format, history)
    return history


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


def found(archive, query, owner="local", limit=1_000):
    return archive.search(owner, Query.parse(query), limit)


def test_a_cut_is_reused_and_recalled_after_a_restart(store):
    messages = talk()
    with Compactor(WINDOW, store=store) as first:
        cut = first.prepare(body(messages))
    with Compactor(WINDOW, store=store) as second:
        later = second.prepare(body(messages + step("tides", 99, lines=1)))
        assert cut.compacted and not later.compacted
        assert later.request["messages"][:-2] == cut.request["messages"]
        assert_sound(later, second)


def test_two_compactors_taking_turns_send_what_one_would(store):
    pair, alone = [Compactor(WINDOW, store=store) for _ in range(2)], Compactor(WINDOW)
    messages = talk(steps=30)
    for turn, length in enumerate(range(3, len(messages) + 1, 2)):
        prepared = pair[turn % 2].prepare(body(messages[:length]))
        assert prepared.request == alone.prepare(body(messages[:length])).request
    assert_sound(prepared, pair[1 - turn % 2])


def test_odd_text_comes_back_exactly(store):
    archive = open_archive(store)
    messages = said(*ODD, "x" * 3_000_000)
    history = saved(archive, messages)
    assert archive.items("local", history.head) == ("chat", messages)
    reader = Compactor(WINDOW, store=store)
    assert [reader.recall(address(m)) for m in history] == [m["content"] for m in messages]


def test_search_agrees_with_reading_every_message(store, any_index):
    archive, chance = open_archive(store), random.Random(5)
    call = step("tides", 70)
    call[0]["tool_calls"][0]["function"]["arguments"] = r'{"text": "caf\u00e9\nn\u65e5\u672c"}'
    history = saved(archive, said(*ODD) + call + talk() + said(*ODD))
    queries = ["CAFÉ", "日本", "привет", "σίσυφος", "İSTANBUL", "%", "_", "\\", "absent", "row 7.3"]
    for text in [*ODD, *ODD, history[12].parts[0].text] * 4:
        start = chance.randrange(len(text) - 3)
        queries.append(text[start : start + chance.randint(3, 14)])
    for query in filter(str.strip, queries):
        expected = reading.search(history[::-1], Query.parse(query), 1_000)
        assert found(archive, query) == expected, query
    assert len(found(archive, "CAFÉ 日本")) == 1 and len(found(archive, "row")) == 21


def test_owners_never_see_each_other(store, any_index):
    archive = open_archive(store)
    ours, theirs = saved(archive, talk("tides"), "a"), saved(archive, talk("moons"), "b")
    saved(archive, talk("tides"), "c")
    assert found(archive, "moons", "b") and not found(archive, "moons", "a")
    assert [each.head for each in archive.conversations("a")] == [ours.head]
    with pytest.raises(AddressError):
        archive.message("a", theirs.head)
    assert archive.forget("b", [ours.head]) == 0
    assert archive.forget("c", [ours.head]) == len(ours)
    assert found(archive, "tides", "a") and not found(archive, "tides", "c")
    assert archive.owners() == ["a", "b"]


def test_a_growing_conversation_is_listed_once_and_a_fork_apart(store):
    archive, messages = open_archive(store), talk(steps=600)
    for length in (1, 5, 5, 3, 1_201):
        saved(archive, messages[:length])
    saved(archive, messages[:3] + said("Another way."))
    listed = [(each.length, each.title) for each in archive.conversations("local")]
    assert listed == [(4, "Study the tides tables."), (1_201, "Study the tides tables.")]
    assert archive.items("local", archive.conversations("local")[1].head)[1] == messages


def test_forgetting_spares_the_start_that_another_conversation_shares(store, any_index):
    compactor, shared = Compactor(WINDOW, store=store), talk()
    one, other = (
        compactor.prepare(body(shared + talk(topic, 15))) for topic in ("apples", "pears")
    )
    archive = compactor.engine.archive
    gone = found(archive, "apples row")[0].address
    compactor.forget(one)
    assert not found(archive, "apples")
    with pytest.raises(AddressError):
        compactor.recall(gone)
    assert_sound(other, compactor)
    compactor.forget(other)
    for table in ("messages", "checkpoints", "conversations"):
        assert archive.db.query(f"SELECT count(*) FROM {table}") == [(0,)]


def test_a_conversation_forgotten_elsewhere_is_stored_again_before_it_is_shown(store):
    compactor, other = Compactor(WINDOW, store=store), Compactor(WINDOW, store=store)
    other.forget(compactor.prepare(body(talk())))
    assert_sound(compactor.prepare(body(talk())), other)


def test_forgetting_a_continuation_spares_a_session(store):
    session = Session("kept", window=WINDOW, store=store)
    session.append(*talk(steps=2))
    archive = open_archive(store)
    for messages in (talk(), talk(steps=2)):
        archive.forget_history("local", saved(archive, messages))
    assert Session("kept", store=store).messages == talk(steps=2)
    (listed,) = archive.conversations("local")
    assert (listed.title, archive.forget("local", [listed.head])) == ("kept", 5)
    assert Session("kept", store=store).messages == []


def test_an_opening_shared_by_two_formats_is_read_in_each(store):
    archive = open_archive(store)
    saved(archive, said("Hello."))
    turns = [{"role": role, "parts": [{"text": "Hello."}]} for role in ("user", "model")]
    assert archive.items("local", saved(archive, turns, format="gemini").head) == ("gemini", turns)
