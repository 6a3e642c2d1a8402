"""Each test breaks something, and then checks what is left."""

import json
import random
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from backfold import BackfoldError, Compactor, Session, StoreError
from backfold.core.archive import Query
from backfold.store import database, open_archive
from tests.store.talk import WINDOW, assert_sound, body, step, talk
from tests.support.postgres import execute


def work(job, store):
    command = [sys.executable, "-m", "tests.store.workers", job, str(store)]
    done = subprocess.run(command, capture_output=True, cwd=Path(__file__).parents[2], timeout=400)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def assert_whole(store, shown, length):
    """No conversation is stored in part, or without its cut."""
    reader = Compactor(WINDOW, store=store)
    archive = reader.engine.archive
    assert shown and all(reader.recall(address) for address in shown)
    conversations = archive.conversations("local")
    for conversation in conversations:
        assert len(archive.items("local", conversation.head)[1]) == length
    counts = "SELECT (SELECT count(*) FROM messages), (SELECT count(*) FROM checkpoints)"
    assert archive.db.query(counts) == [(length * len(conversations), len(conversations))]
    return len(conversations)


def test_killed_at_200_moments_during_cuts(store):
    outcome = work("killed", store)
    assert outcome["while_writing"] >= 10
    assert_whole(store, outcome["shown"], 29)


def test_a_full_disk_shows_no_address_and_passes(file):
    outcome = work("full", file)
    assert "full" in outcome["error"] and outcome["stored"] > 1
    assert assert_whole(file, outcome["shown"], 41) == outcome["stored"]


def test_a_read_only_file_serves_what_it_has_and_refuses_a_cut():
    with tempfile.TemporaryDirectory() as folder:  # Pytest's own is closed to other users.
        file = Path(folder, "archive.db")
        with Compactor(WINDOW, store=file) as compactor:
            compactor.prepare(body(talk()))
        file.chmod(0o444)
        file.parent.chmod(0o777)
        before = file.read_bytes()
        outcome = work("read_only", file)
        assert outcome["hits"] == 3 and outcome["resumed"] and "is read-only" in outcome["error"]
        assert file.read_bytes() == before
        assert "cannot be opened" in work("read_only", file / "below.db")["error"]


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("ALTER DATABASE {name} SET default_transaction_read_only = on", "is read-only"),
        (
            # The server's own error for a full disk, after the messages have gone in.
            "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
            "CREATE TRIGGER t BEFORE INSERT ON backfold.checkpoints EXECUTE FUNCTION f()",
            "no room",
        ),
    ],
)
def test_a_server_that_will_not_write_serves_what_it_has(postgres_url, fault, problem):
    with Compactor(WINDOW, store=postgres_url) as compactor:
        first = compactor.prepare(body(talk()))
    execute(postgres_url, fault.format(name=postgres_url.rpartition("/")[2]))
    with pytest.raises(StoreError, match=problem):
        compactor.prepare(body(talk("moons")))
    assert compactor.prepare(body(talk())).request == first.request
    assert assert_whole(postgres_url, [first.fates()[2].address], 41) == 1


def test_a_locked_store_holds_up_only_cuts_and_only_for_a_while(store, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.2)
    compactor = Compactor(WINDOW, store=store)
    compactor.prepare(body(talk()))
    with open_archive(store).db.transaction("local"):
        assert_sound(compactor.prepare(body(talk() + step("tides", 99, 1))), compactor)
        with pytest.raises(StoreError, match="stayed locked"):
            compactor.prepare(body(talk("moons")))
    assert_sound(compactor.prepare(body(talk("moons"))), Compactor(WINDOW, store=store))


def test_the_server_goes_away_and_comes_back(postgres, postgres_url):
    compactor = Compactor(WINDOW, store=postgres_url)
    idle, session = Compactor(WINDOW, store=postgres_url), Session("s", store=postgres_url)
    first = compactor.prepare(body(talk()))
    assert_sound(first, idle)
    postgres.stop()
    try:
        with pytest.raises(StoreError, match="cannot be reached"):
            compactor.prepare(body(talk("moons")))
        with pytest.raises(StoreError, match="cannot be reached"):
            session.append(*talk(steps=1))
    finally:
        postgres.start()
    assert_sound(first, idle)  # It had a connection all along, and sees no error.
    assert_sound(compactor.prepare(body(talk("moons"))), idle)
    session.append(*talk(steps=2))
    assert Session("s", store=postgres_url).messages == session.messages == talk(steps=2)


def test_a_connection_lost_in_the_middle_of_a_cut_commits_nothing(postgres_url):
    compactor = Compactor(WINDOW, store=postgres_url)
    compactor.prepare(body(talk(steps=1)))
    execute(
        postgres_url,
        "CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NULL; END';"
        "CREATE TRIGGER t BEFORE INSERT ON backfold.checkpoints EXECUTE FUNCTION die()",
    )
    with pytest.raises(StoreError, match="cannot be reached"):
        compactor.prepare(body(talk()))
    assert execute(postgres_url, "SELECT count(*) FROM backfold.messages") == [(0,)]
    execute(postgres_url, "DROP FUNCTION die CASCADE")
    assert_sound(compactor.prepare(body(talk())), compactor)


@pytest.mark.parametrize(("table", "column"), [("messages", "item"), ("checkpoints", "record")])
def test_altered_text_is_never_served(store, table, column):
    with Compactor(WINDOW, store=store) as compactor:
        address = compactor.prepare(body(talk())).fates()[2].address
    open_archive(store).db.query(f"UPDATE {table} SET {column} = replace({column}, 'tid', 'tad')")
    reader = Compactor(WINDOW, store=store)
    with pytest.raises(StoreError, match="is damaged"):
        reader.recall(address) if table == "messages" else reader.prepare(body(talk()))


def test_a_damaged_file_gives_the_right_answer_or_a_clear_error(file):
    def answers():
        with Compactor(WINDOW, store=file) as compactor:
            prepared = compactor.prepare(body(talk()))
            compactor.engine.archive.search("local", Query.parse("row"), 50)
            recalled = [compactor.recall(fate.address) for fate in prepared.fates()]
            return prepared.request, recalled, Session("s", store=file).messages

    with Session("s", store=file) as session:
        session.append(*talk(steps=3))
    expected, chance, errors = answers(), random.Random(2), 0
    sound = file.read_bytes()
    for round in range(60):
        at, size = chance.randrange(len(sound)), chance.choice([1, 64, 4_096])
        damaged = sound[:at] + (chance.randbytes(size) + sound[at + size :] if round % 6 else b"")
        file.write_bytes(damaged)
        try:
            assert answers() == expected
        except BackfoldError as error:
            errors += 1
            assert "holds value" not in str(error)
    assert errors >= 20


def test_a_file_deleted_while_in_use_is_not_written_to(file):
    compactor = Compactor(WINDOW, store=file)
    compactor.prepare(body(talk()))
    file.unlink()
    with pytest.raises(StoreError, match="deleted or replaced"):
        compactor.prepare(body(talk("moons")))


@pytest.mark.parametrize("kind", ["text", "database"])
def test_someone_elses_file_is_refused_untouched(tmp_path, kind):
    file = tmp_path / "theirs"
    if kind == "text":
        file.write_text("My notes.\n" * 50)
    else:
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("CREATE TABLE messages (text)")
    before = file.read_bytes(), file.stat().st_mode
    with pytest.raises(StoreError, match="not a Backfold store"):
        Compactor(WINDOW, store=file).prepare(body(talk()))
    assert (file.read_bytes(), file.stat().st_mode) == before
