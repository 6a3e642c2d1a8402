"""The PostgreSQL database, which many machines can share. Its tables are in one schema."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TypeAlias
from zlib import crc32

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from backfold.core.errors import SettingsError
from backfold.core.messages import Json, to_bytes
from backfold.store import database
from backfold.store.database import DAMAGED, FULL, LOCKED, READ_ONLY, Database, Record
from backfold.store.schema import FORMAT_VERSION, TABLE_NAMES, schema

Connection: TypeAlias = psycopg.Connection[Record]

LOCK_SPACE = int.from_bytes(b"BFLD")

_KEY = 'TEXT COLLATE "C" NOT NULL'
_SCHEMA = (
    *schema(serial="BIGSERIAL PRIMARY KEY", key=_KEY),
    f"CREATE TABLE words (owner {_KEY}, number BIGINT, text TEXT, PRIMARY KEY (owner, number))",
    "CREATE EXTENSION IF NOT EXISTS pg_trgm SCHEMA backfold",
    f"CREATE TABLE backfold.format AS SELECT {FORMAT_VERSION} AS version",
)
_TABLE = re.compile(rf"\b(?:{'|'.join(TABLE_NAMES)})\b")
# So that a server which vanishes is noticed within a minute. The URL may override each.
_PATIENCE = {
    "connect_timeout": 10,
    "tcp_user_timeout": 30_000,
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
_PROBLEMS = {
    "53100": FULL,
    "25006": READ_ONLY,
    "55P03": LOCKED,
    **dict.fromkeys(("XX001", "XX002", "42P01", "42703"), DAMAGED),
}


class Postgres(Database[Connection]):
    errors = (psycopg.Error, UnicodeError)
    item_like = "lower(item) LIKE ?"

    def __init__(self, url: str) -> None:
        self._settings = {**_PATIENCE, **_parsed(url), "client_encoding": "utf8"}
        host, port, name = (self._settings.get(key, "") for key in ("host", "port", "dbname"))
        super().__init__(f"postgresql://{host}{f':{port}' if port else ''}/{name}")

    def reserve(self, count: int) -> Sequence[int]:
        rows = self.query(
            "SELECT nextval('backfold.messages_number_seq') FROM generate_series(1, ?)", (count,)
        )
        return [number for (number,) in rows]

    def insert_messages(self, records: Sequence[Record]) -> None:
        self._copy("messages", records)

    def index(self, owner: str, texts: Sequence[tuple[int, str]]) -> None:
        self._copy("words", [(owner, *each) for each in texts])

    def unindex(self, owner: str, texts: Sequence[tuple[int, str]]) -> None:
        numbers = [number for number, _ in texts]
        self.query("DELETE FROM words WHERE owner = ? AND number = ANY(?)", (owner, numbers))

    def lookup(self, owner: str, terms: Sequence[str], below: int, limit: int) -> list[int]:
        patterns = ["%" + re.sub(r"[\\%_]", r"\\\g<0>", term) + "%" for term in terms]
        rows = self.query(
            f"SELECT number FROM words WHERE {'text LIKE ? AND ' * len(terms)} owner = ? "
            "AND number < ? ORDER BY number DESC LIMIT ?",
            (*patterns, owner, below, limit),
        )
        return [number for (number,) in rows]

    def scrub(self, *, index: bool) -> None:
        """Only the server's owner can wipe its files, its log and its backups."""

    def _copy(self, table: str, records: Sequence[Record]) -> None:
        statement = _translated(f"COPY {table} FROM STDIN")
        with self._connection() as connection, connection.cursor().copy(statement) as copy:
            for record in records:
                copy.write_row(record)

    def _run(
        self, connection: Connection, statement: str, values: Sequence[object] = ()
    ) -> list[Record]:
        cursor = connection.execute(_translated(statement), values or None)
        return cursor.fetchall() if cursor.description else []

    def _is_usable(self, connection: Connection) -> bool:
        try:  # A server that went away left a last message and then the end of the stream.
            connection.pgconn.consume_input()
            connection.pgconn.consume_input()
        except psycopg.Error:
            return False
        return connection.pgconn.transaction_status == TransactionStatus.IDLE

    def _begin(self, owner: str) -> None:
        self.query(_beginning(crc32(to_bytes(owner)) >> 1))

    def _problem(self, error: Exception) -> str:
        state = getattr(error, "sqlstate", None) or ""
        if state in _PROBLEMS:
            return _PROBLEMS[state]
        # Only the first line, as the details may quote a row.
        cause = " ".join(str(error).partition("\n")[0].split()).rstrip(".")
        if isinstance(error, psycopg.OperationalError):
            return f"cannot be reached: {cause}. Check the server and the URL, then try again"
        return f"refused a statement: {cause}. Check the role's rights and the server's log"

    def _connect(self) -> Connection:
        # Nothing is prepared or set for the session, so a pooler may stand in between.
        settings: Json = self._settings
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **settings)
        try:
            if self._is_new(connection):
                self._create(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _is_new(self, connection: Connection) -> bool:
        found = self._run(
            connection, "SELECT tablename FROM pg_tables WHERE schemaname = 'backfold'"
        )
        if ("format",) in found:
            ((version,),) = self._run(
                connection, "SELECT coalesce(max(version), 0) FROM backfold.format"
            )
            self._check_version(version)
        elif found:
            raise self.failure("has a schema `backfold` that is not ours. Choose another database")
        return not found

    def _create(self, connection: Connection) -> None:
        self._run(connection, _beginning(-1))
        if self._is_new(connection):  # Another process may have got there first.
            if not self._run(connection, "SELECT 1 FROM pg_namespace WHERE nspname = 'backfold'"):
                self._run(connection, "CREATE SCHEMA backfold")
            for statement in _SCHEMA:
                self._run(connection, statement)
            ((home,),) = self._run(
                connection,
                "SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'pg_trgm'",
            )
            self._run(connection, f"CREATE INDEX ON words USING gin (text {home}.gin_trgm_ops)")
        self._run(connection, "COMMIT")


def _beginning(lock: int) -> str:
    """A writer that freezes is cut off by the server, so it cannot hold the others up for good."""
    wait = int(database.LOCK_WAIT_SECONDS * 1_000)
    return (
        f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {wait}; "
        "SET LOCAL idle_in_transaction_session_timeout = '1min'; "
        f"SELECT pg_advisory_xact_lock({LOCK_SPACE}, {lock})"
    )


@lru_cache(maxsize=256)
def _translated(statement: str) -> bytes:
    return _TABLE.sub(r"backfold.\g<0>", statement).replace("?", "%s").encode()


def _parsed(url: str) -> Json:
    """libpq's own errors quote the URL, and it takes the rest of a stray password for a host."""
    login, at, rest = url.removeprefix("postgresql://").partition("@")
    if not (at and ("/" in login or "@" in rest)):
        with suppress(psycopg.Error, UnicodeError):
            settings = conninfo_to_dict(url)
            if re.fullmatch(r"[\d,]*", str(settings.get("port", ""))):
                return settings
    raise SettingsError(
        "The store's URL cannot be read. Write postgresql://user:password@host:port/database, "
        "with any @ / % or space in the name or password percent-encoded."
    )
