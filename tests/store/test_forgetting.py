"""Forgotten text is gone from the file's bytes, its log and its index."""

import random
import sqlite3
from contextlib import closing

import pytest

from backfold import Compactor, Session, StoreError
from backfold.core.archive import Query
from backfold.store import database, open_archive
from tests.store.talk import WINDOW, body, talk
from tests.store.test_behaviour import said, saved


def on_disk(file):
    return b"".join(path.read_bytes() for path in file.parent.iterdir())


def test_no_byte_is_left_while_the_store_is_open_in_two_places(file, any_index):
    compactor, other = Compactor(WINDOW, store=file), Compactor(WINDOW, store=file)
    other.prepare(body(talk("tides")))
    secret = compactor.prepare(body(talk("qzxjvk")))
    assert other.engine.archive.search("local", Query.parse("qzxjvk"), 1)
    assert b"qzxjvk" in on_disk(file)
    compactor.forget(secret)
    assert not any(piece in on_disk(file) for piece in (b"qzx", b"zxj", b"xjv", b"jvk"))
    assert other.engine.archive.search("local", Query.parse("tides row"), 1)


def test_nor_when_many_conversations_shared_its_pages(file):
    """With this seed, SQLite's `secure_delete` alone leaves copies of five of them."""
    archive, chance = open_archive(file), random.Random(0)
    talks = {f"QX{number:02}Z": [] for number in range(80)}
    for _ in range(1_500):
        mark = chance.choice(list(talks))
        talks[mark] += said(f"{mark} " * chance.choice([1, 5, 20, 60, 150, 900]))
        saved(archive, talks[mark])
    for mark in chance.sample(list(talks), len(talks)):
        archive.forget("local", [saved(archive, talks.pop(mark)).head])
        assert mark.encode() not in on_disk(file)
        assert len(archive.conversations("local")) == len(talks)


def test_one_scrub_serves_for_many_owners(file, any_index):
    archive = open_archive(file)
    for owner in "abc":
        head = saved(archive, talk("qzxjvk"), owner).head
        assert archive.search(owner, Query.parse("qzxjvk"), 1)
        archive.forget(owner, [head], scrub=False)
    archive.scrub()
    assert b"zxj" not in on_disk(file)


def test_a_session_takes_its_pins_cuts_and_spills_with_it(file):
    session = Session("main", window=WINDOW, store=file)
    session.append(*talk())
    branch = session.branch(name="qzxjvk")
    branch.pin("qzxjvk is pinned")
    branch.compact()
    branch.spill("qzxjvk is printed\n" * 2_000)
    branch.forget()
    assert b"qzxjvk" not in on_disk(file)
    assert Session("main", store=file).messages == talk()


def test_a_reader_that_keeps_the_log_alive_is_reported(file, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)
    with Compactor(WINDOW, store=file) as compactor:
        prepared = compactor.prepare(body(talk("qzxjvk")))
        with closing(sqlite3.connect(file, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM messages").fetchall()
            with pytest.raises(StoreError, match="traces may stay"):
                compactor.forget(prepared)
    assert b"qzxjvk" not in on_disk(file)
