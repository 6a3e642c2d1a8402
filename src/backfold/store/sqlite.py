"""The SQLite database: one owner-only file in WAL mode, or memory."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path

from backfold.core.errors import StoreError
from backfold.core.messages import to_bytes
from backfold.store import database
from backfold.store.database import DAMAGED, FULL, LOCKED, READ_ONLY, Database, Record
from backfold.store.schema import FORMAT_VERSION, schema

APPLICATION_ID = int.from_bytes(b"BFLD")
MAX_TRIGRAMS = 48

_SCHEMA = (
    *schema(serial="INTEGER PRIMARY KEY AUTOINCREMENT", key="TEXT NOT NULL"),
    # Trigrams find any substring in any script. Without text or positions the index stays small.
    """CREATE VIRTUAL TABLE words USING fts5 (
        text, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1')""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_CREATING = threading.Lock()
"""Closing a file drops all of a process's locks on it, so no thread may touch one in use."""
_SETTINGS = ("synchronous = FULL", "secure_delete = ON", "cache_size = -16000")
_PROBLEMS = {
    sqlite3.SQLITE_FULL: FULL,
    sqlite3.SQLITE_READONLY: READ_ONLY,
    sqlite3.SQLITE_BUSY: LOCKED,
    sqlite3.SQLITE_NOTADB: "is damaged, or is not a Backfold store. Check the path",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Check that it is a file that you may write to",
    sqlite3.SQLITE_IOERR: "could not be read or written. Check its disk, which may be full",
}


class SQLite(Database[sqlite3.Connection]):
    errors = (sqlite3.Error, OSError, UnicodeError)
    item_like = "item LIKE ?"

    def __init__(self, path: str | None) -> None:
        self._path = None if path is None else Path(path).expanduser().absolute()
        self._file: int | None = None
        self._writing = threading.Lock()
        super().__init__(str(self._path or "memory"), in_memory=path is None)

    @contextmanager
    def transaction(self, owner: str) -> Iterator[None]:
        with self._turn_to_write(), super().transaction(owner):
            yield

    def reserve(self, count: int) -> Sequence[int]:
        ((last,),) = self.query("SELECT coalesce(max(seq), 0) FROM sqlite_sequence")
        return range(last + 1, last + 1 + count)

    def insert_messages(self, records: Sequence[Record]) -> None:
        with self._connection() as connection:
            connection.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)", records)

    def index(self, owner: str, texts: Sequence[tuple[int, str]]) -> None:
        self._write_words(None, owner, texts)

    def unindex(self, owner: str, texts: Sequence[tuple[int, str]]) -> None:
        self._write_words("delete", owner, texts)

    def lookup(self, owner: str, terms: Sequence[str], below: int, limit: int) -> list[int]:
        words = (_tag(owner), *terms)
        trigrams = dict.fromkeys(w[at : at + 3] for w in words for at in range(len(w) - 2))
        quoted = ['"{}"'.format(trigram.replace('"', '""')) for trigram in trigrams]
        rows = self.query(
            "SELECT rowid FROM words WHERE words MATCH ? AND rowid < ? ORDER BY rowid DESC LIMIT ?",
            (" ".join(quoted[:MAX_TRIGRAMS]), below, limit),
        )
        return [number for (number,) in rows]

    def scrub(self, *, index: bool) -> None:
        """Deleting zeroes a row, but not its index entries, its log, or the stale copies that
        were left when it moved between pages. Only writing the file anew is sure to."""
        if self._path is None:
            return
        try:
            with self._turn_to_write():
                if index:
                    self.query("INSERT INTO words (words) VALUES ('optimize')")
                self.query("VACUUM")
            if not _eventually(lambda: not self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]):
                raise self.failure(LOCKED)
        except StoreError as error:
            raise StoreError(
                f"It is deleted, but traces may stay on disk until the next `forget`. {error}"
            ) from None

    def close(self) -> None:
        super().close()
        self._file = None

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        """Threads queue here: SQLite's own wait polls, and would tie up readers' connections."""
        if not self._writing.acquire(timeout=database.LOCK_WAIT_SECONDS):
            raise self.failure(LOCKED)
        try:
            yield
        finally:
            self._writing.release()

    def _write_words(
        self, action: str | None, owner: str, texts: Sequence[tuple[int, str]]
    ) -> None:
        tag = _tag(owner)
        with self._connection() as connection:
            connection.executemany(
                "INSERT INTO words (words, rowid, text) VALUES (?, ?, ?)",
                ((action, number, f"{tag} {text}") for number, text in texts),
            )

    def _run(
        self, connection: sqlite3.Connection, statement: str, values: Sequence[object]
    ) -> list[Record]:
        return connection.execute(statement, values).fetchall()

    def _is_usable(self, connection: sqlite3.Connection) -> bool:
        if connection.in_transaction:
            connection.rollback()
        return True

    def _begin(self, owner: str) -> None:
        self._check_file()
        self.query("BEGIN IMMEDIATE")

    def _check_file(self) -> None:
        """SQLite would go on writing to a deleted file, where no address could be found."""
        if self._path is not None:
            known, found = self._file, self._path.stat().st_ino if self._path.exists() else None
            if known not in (None, found):
                raise self.failure("was deleted or replaced while in use. Restart this program")
            self._file = found or self._file

    def _problem(self, error: Exception) -> str:
        if isinstance(error, OSError):
            return f"cannot be opened: {error.strerror}. Mend that, or choose another path"
        if isinstance(error, UnicodeEncodeError):
            return "cannot hold a name that is not valid Unicode. Choose another"
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_ERROR and str(error).startswith(("no such mod", "no such token")):
            return "needs SQLite 3.35 or later, with FTS5. Use a Python that has it"
        return _PROBLEMS.get(code, DAMAGED)

    def _connect(self) -> sqlite3.Connection:
        self._check_file()
        with _CREATING:
            if self._path is not None and not self._path.exists():
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.touch(mode=0o600)  # SQLite gives its side files the same permissions.
        connection = sqlite3.connect(
            self._path or ":memory:",
            timeout=database.LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            if self._is_new(connection):
                self._create(connection)
            for setting in _SETTINGS:
                connection.execute(f"PRAGMA {setting}")
            self._check_file()
        except BaseException:
            connection.close()
            raise
        return connection

    def _is_new(self, connection: sqlite3.Connection) -> bool:
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if (tables or application) and application != APPLICATION_ID:
            raise self.failure("is not a Backfold store. Choose another path")
        self._check_version(version)
        return not tables

    def _create(self, connection: sqlite3.Connection) -> None:
        if self._path is not None:
            self._path.chmod(0o600)
        if not _eventually(lambda: _enters_wal_mode(connection)):
            raise self.failure(LOCKED)
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if self._is_new(connection):  # Another process may have got there first.
                for statement in _SCHEMA:
                    connection.execute(statement)


def _eventually(succeeds: Callable[[], bool]) -> bool:
    """For the statements that give up on a lock at once, where all others wait."""
    deadline = time.monotonic() + database.LOCK_WAIT_SECONDS
    while not succeeds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def _enters_wal_mode(connection: sqlite3.Connection) -> bool:
    try:
        connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


def _tag(owner: str) -> str:
    """One trigram of private-use characters, by which the index itself picks an owner's rows."""
    digest = blake2b(to_bytes(owner), digest_size=3).digest()
    return "".join(chr(0xE000 + byte) for byte in digest)
