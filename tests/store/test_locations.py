"""Naming a store, and keeping it and its password private."""

import logging
import stat
import traceback

import pytest

from backfold import BackfoldError, Compactor, SettingsError
from tests.store.talk import WINDOW, assert_sound, body, talk
from tests.support.postgres import PASSWORD, execute


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://backfold:sesame-xyzzy@{place}/postgres",
        "postgres://backfold@{place}/postgres?password=sesame-xyzzy",
        "postgresql+psycopg://backfold:sesame-xyzzy@{place}/absent",
        "postgresql://backfold:sesame@xyzzy@{place}/postgres",
        "postgresql://backfold:sesame/xyzzy@{place}/postgres",
        "postgresql://backfold:sesame%xyzzy@{place}/postgres",
        "postgresql://backfold:sesame xyzzy@{place}/postgres?nonsense=1",
        "postgresql://backfold:sesame-xyzzy@[{place}/postgres",
        "postgresql://backfold:sesame-xyzzy/postgres",
        "postgresql://{place}/postgres?password=sesame&xyzzy",
        "postgresql:/backfold:sesame-xyzzy@{place}/postgres",
        "mysql://backfold:sesame-xyzzy@{place}/postgres",
        "backfold:sesame-xyzzy@{place}/postgres",
        "user=backfold password=sesame-xyzzy",
    ],
)
def test_a_password_is_in_no_error_log_or_file_name(url, postgres, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG, logger="psycopg")
    store = url.format(place=f"127.0.0.1:{postgres.port}")
    with pytest.raises(BackfoldError) as caught:
        Compactor(WINDOW, store=store).prepare(body(talk()))
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert "sesame" not in shown and "xyzzy" not in shown
    assert not list(tmp_path.iterdir())


def test_an_applications_own_tables_and_extension_are_left_alone(postgres_url):
    execute(postgres_url, "CREATE EXTENSION pg_trgm; CREATE TABLE messages AS SELECT 7")
    compactor = Compactor(WINDOW, store=postgres_url)
    assert_sound(compactor.prepare(body(talk())), compactor)
    assert execute(postgres_url, "SELECT * FROM public.messages") == [(7,)]


def test_a_role_that_merely_owns_its_database_is_enough(postgres):
    execute(postgres.url(), f"CREATE ROLE plain LOGIN PASSWORD '{PASSWORD}'")
    execute(postgres.url(), "CREATE DATABASE theirs OWNER plain")
    compactor = Compactor(WINDOW, store=postgres.url("theirs").replace("backfold:", "plain:"))
    assert_sound(compactor.prepare(body(talk())), compactor)


def test_only_the_user_can_read_the_files(file):
    with Compactor(WINDOW, store=file) as compactor:
        compactor.prepare(body(talk()))
        modes = [stat.S_IMODE(path.stat().st_mode) for path in file.parent.iterdir()]
    assert modes == [0o600] * 3 and stat.S_IMODE(file.parent.stat().st_mode) == 0o700


def test_a_path_may_hold_odd_characters_but_not_be_empty(tmp_path):
    file = tmp_path / "me@work 100%?" / "é#.db"
    Compactor(WINDOW, store=file).prepare(body(talk()))
    assert file.stat().st_size
    with pytest.raises(SettingsError, match="neither"):
        Compactor(WINDOW, store="")
