import gzip
import json

import pytest

from backfold import Compactor, Session, StoreError
from backfold.core.archive import Query
from backfold.store import open_archive
from backfold.store.schema import FORMAT_VERSION
from tests.store.released import FOLDER, SPILLED, conversation
from tests.store.talk import WINDOW, body, talk
from tests.support.formats import FORMATS
from tests.support.postgres import execute


def unpacked(version, suffix):
    return gzip.decompress((FOLDER / f"{version}.{suffix}.gz").read_bytes())


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_store_opens_whole(store, file, version):
    if store == str(file):
        file.parent.mkdir()
        file.write_bytes(unpacked(version, "db"))
    else:
        execute(store, unpacked(version, "sql"))
    expected, archive = json.loads(unpacked(version, "json")), open_archive(store)
    reader = Compactor(store=store)
    assert {key: reader.recall(key) for key in expected["originals"]} == expected["originals"]
    for format in FORMATS:
        prepared = Compactor(WINDOW, format=format, store=store).prepare(conversation(format))
        assert prepared.request == expected["requests"][format] and not prepared.compacted
        assert archive.search("local", Query.parse(f"{format} row 7.3"), 1)

    session = Session("survey", window=WINDOW, store=store)
    assert session.messages == expected["messages"]
    assert session.prepare(model="m").request == expected["requests"]["session"]
    assert (session.pins.texts, session.pins.tools) == (("Never round a height.",), {"load_skill"})
    assert session.recall(session.search("ünï")[-1].address) == SPILLED
    session.append({"role": "user", "content": "Go on."})

    archive.forget("local", [each.head for each in archive.conversations("local")])
    assert archive.db.query("SELECT count(*) FROM messages") == [(0,)]
    assert archive.db.lookup("local", ["row"], 2**62, 1) == []


def test_a_store_from_a_newer_version_is_refused_untouched(store, file):
    with Compactor(WINDOW, store=store) as compactor:
        address = compactor.prepare(body(talk())).fates()[2].address
        on_file, newer = store == str(file), FORMAT_VERSION + 1
        change = "PRAGMA user_version" if on_file else "UPDATE backfold.format SET version"
        compactor.engine.archive.db.query(f"{change} = {newer}")

    def contents():
        if on_file:
            return {path.name: path.read_bytes() for path in file.parent.iterdir()}
        return execute(store, "SELECT * FROM backfold.messages, backfold.format")

    before = contents()
    for use in (
        lambda: Compactor(WINDOW, store=store).prepare(body(talk("moons"))),
        lambda: Compactor(store=store).recall(address),
        lambda: Session("s", store=store),
    ):
        with pytest.raises(StoreError, match=rf"has format {newer}.*Upgrade"):
            use()
    assert contents() == before
