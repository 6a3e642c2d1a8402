"""The stores that releases wrote, which every later release must open.

`python -m tests.store.released` writes the present format's. Once released, they never change.
"""

import gzip
import json
import subprocess
import tempfile
from pathlib import Path

from backfold import Compactor, Session
from backfold.store import open_archive, searching
from backfold.store.schema import FORMAT_VERSION
from tests.store.talk import WINDOW, body, shown_by, talk
from tests.support.formats import FORMATS, convert
from tests.support.postgres import Server, programs

FOLDER = Path(__file__).with_name("formats")
SPILLED = "A line of output, ünï 🙂\n" * 500


def conversation(format):
    return {**convert(body(talk(format, 16)), format), "max_tokens": 500}


def write(store):
    """Fills the store, and returns what a later release must find in it."""
    requests, originals = {}, {}
    for format in FORMATS:
        with Compactor(WINDOW, format=format, store=store) as compactor:
            prepared = compactor.prepare(conversation(format))
            requests[format] = prepared.request
            originals |= {address: compactor.recall(address) for address in shown_by(prepared)}
    searching.SCAN_MESSAGES = 0  # What is stored so far is indexed, and the session is not.
    open_archive(store).index("local")
    with Session("survey", window=WINDOW, store=store) as session:
        session.append({"role": "system", "content": "You study tables."}, *talk("session", 16))
        session.pin("Never round a height.", tool="load_skill")
        session.append({"role": "user", "content": session.spill(SPILLED, keep=100)})
        requests["session"] = session.prepare(model="m").request
        return {"requests": requests, "originals": originals, "messages": session.messages}


def main():
    url = Server().new_database()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "archive.db")
        expected = write(file)
        assert write(url) == expected
        open_archive(file).db.query("PRAGMA wal_checkpoint(TRUNCATE)")
        dump = [programs() / "pg_dump", "--no-owner", "--inserts", "--dbname", url]
        lines = subprocess.check_output(dump).splitlines(keepends=True)
        contents = {
            "db": file.read_bytes(),
            "sql": b"".join(line for line in lines if not line.startswith((b"\\", b"--"))),
            "json": json.dumps(expected).encode(),
        }
    FOLDER.mkdir(exist_ok=True)
    for suffix, data in contents.items():
        (FOLDER / f"{FORMAT_VERSION}.{suffix}.gz").write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    main()
