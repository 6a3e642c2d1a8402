"""The SQLite database: one owner-only file in WAL mode, or memory."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from backfold.core.errors import StoreError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"BFLD")
LOCK_WAIT_SECONDS = 30.0
MAX_TRIGRAMS = 48
PAGE_ROWS = 200

_SCHEMA = (
    """CREATE TABLE messages (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        owner TEXT NOT NULL, id TEXT NOT NULL, parent TEXT NOT NULL, format TEXT NOT NULL,
        item TEXT NOT NULL, UNIQUE (owner, id))""",
    "CREATE INDEX messages_by_parent ON messages (owner, parent)",
    "CREATE TABLE unindexed (number INTEGER PRIMARY KEY)",
    """CREATE TABLE checkpoints (
        owner TEXT NOT NULL, head TEXT NOT NULL, settings TEXT NOT NULL,
        generation INTEGER NOT NULL, length INTEGER NOT NULL, created REAL NOT NULL,
        record TEXT NOT NULL, PRIMARY KEY (owner, head, settings, generation))""",
    """CREATE TABLE conversations (
        owner TEXT NOT NULL, head TEXT NOT NULL, length INTEGER NOT NULL, format TEXT NOT NULL,
        title TEXT NOT NULL, updated REAL NOT NULL, PRIMARY KEY (owner, head))""",
    # Trigrams find any substring in any script. Without text or positions the index stays small.
    """CREATE VIRTUAL TABLE words USING fts5 (
        text, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1')""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class SQLite:
    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        in_memory = path is None or path == ":memory:"
        self._path = None if in_memory else Path(path or "").expanduser()
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def query(self, statement: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        with self._connected() as connection:
            return connection.execute(statement, values).fetchall()

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self._connected() as connection:
            connection.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._connected() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    def index(self, texts: Iterable[tuple[int, str]]) -> None:
        self.execute_many("INSERT INTO words (rowid, text) VALUES (?, ?)", texts)

    def unindex(self, texts: Iterable[tuple[int, str]]) -> None:
        self.execute_many("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", texts)

    def candidates(self, owner: str, terms: Sequence[str]) -> Iterator[tuple[str, str, str]]:
        trigrams = dict.fromkeys(t[at : at + 3] for t in terms for at in range(len(t) - 2))
        quoted = ['"{}"'.format(trigram.replace('"', '""')) for trigram in trigrams]
        if quoted:
            source, key = "words CROSS JOIN messages ON number = words.rowid", "words.rowid"
            condition, values = "words MATCH ? AND", [" ".join(quoted[:MAX_TRIGRAMS])]
        else:
            source, key, condition, values = "messages NOT INDEXED", "number", "", []
        statement = (
            f"SELECT number, id, format, item FROM {source} WHERE {condition} owner = ? "
            f"AND {key} < ? ORDER BY {key} DESC LIMIT {PAGE_ROWS}"
        )
        below = 2**62
        while rows := self.query(statement, [*values, owner, below]):
            yield from (row[1:] for row in rows)
            below = rows[-1][0]

    def scrub(self) -> None:
        self.query("INSERT INTO words (words) VALUES ('optimize')")
        self.query("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or self._connect()
                yield self._connection
            except (sqlite3.Error, OSError) as error:
                raise StoreError(
                    f"The store at {self._path or 'memory'} cannot be used: {error}. "
                    "Check its disk, its permissions and what else has it open, or choose another."
                ) from error

    def _connect(self) -> sqlite3.Connection:
        if self._path is not None:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self._path.exists():  # SQLite gives its side files the same permissions.
                self._path.touch(mode=0o600)
        connection = sqlite3.connect(
            self._path or ":memory:",
            LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            if self._is_new(connection):
                self._create(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")
        except BaseException:
            connection.close()
            raise
        return connection

    def _is_new(self, connection: sqlite3.Connection) -> bool:
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != APPLICATION_ID:
            raise StoreError(f"{self._path} is not a Backfold store. Choose another path.")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"The store at {self._path} has format {version}, and this Backfold reads up to "
                f"{FORMAT_VERSION}. Upgrade Backfold; the store was left untouched."
            )
        return not tables

    def _create(self, connection: sqlite3.Connection) -> None:
        if self._path is not None:
            self._path.chmod(0o600)
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:  # This statement does not wait for a lock.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if self._is_new(connection):  # Another process may have got there first.
                for statement in _SCHEMA:
                    connection.execute(statement)
