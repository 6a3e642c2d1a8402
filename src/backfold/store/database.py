"""What the archive needs from a database, and the pool of connections that all kinds share.

Statements are plain SQL with `?` for values. Every failure is a `StoreError`.
"""

import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar

from backfold.core.errors import StoreError
from backfold.store.schema import FORMAT_VERSION

Record: TypeAlias = tuple[Any, ...]

LOCK_WAIT_SECONDS = 30.0
MAX_CONNECTIONS = 8

FULL = "has no room left. Free some disk space"
READ_ONLY = "is read-only. Allow writing to it, or choose another store"
LOCKED = "stayed locked by another program. Let that finish, or end it"
DAMAGED = "is damaged. Restore it from a backup, or move it aside to start a new one"


class Connection(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Connection)


class Database(ABC, Generic[C]):
    """Safe for many threads. A thread's statements within a transaction share its connection."""

    errors: ClassVar[tuple[type[Exception], ...]]
    item_like: ClassVar[str]
    """A condition that matches `item`, in any case, with a lower-case LIKE pattern."""

    def __init__(self, place: str, *, in_memory: bool = False) -> None:
        self.place = place
        """How messages name it. Never holds a password."""
        self._in_memory = in_memory
        self._idle: list[C] = []
        self._slots = threading.RLock() if in_memory else threading.Semaphore(MAX_CONNECTIONS)
        self._held = threading.local()
        weakref.finalize(self, _close_all, self._idle)
        _ALL.add(self)

    @abstractmethod
    def _connect(self) -> C:
        """A connection to a store of our format, which is created if there is none."""

    @abstractmethod
    def _is_usable(self, connection: C) -> bool: ...

    @abstractmethod
    def _run(self, connection: C, statement: str, values: Sequence[object]) -> list[Record]: ...

    @abstractmethod
    def _begin(self, owner: str) -> None:
        """Start a transaction, once no other is writing for this owner."""

    @abstractmethod
    def _problem(self, error: Exception) -> str:
        """What is wrong and what to do, to follow the store's name. Never quotes stored text."""

    @abstractmethod
    def reserve(self, count: int) -> Sequence[int]:
        """Numbers for new messages, rising, and above any that was ever stored."""

    @abstractmethod
    def insert_messages(self, records: Sequence[Record]) -> None: ...

    @abstractmethod
    def index(self, owner: str, texts: Sequence[tuple[int, str]]) -> None:
        """Add lower-case texts to the search index, by their messages' numbers."""

    @abstractmethod
    def unindex(self, owner: str, texts: Sequence[tuple[int, str]]) -> None: ...

    @abstractmethod
    def lookup(self, owner: str, terms: Sequence[str], below: int, limit: int) -> list[int]:
        """The highest numbers under `below` whose indexed text may hold all the terms."""

    @abstractmethod
    def scrub(self, *, index: bool) -> None:
        """Wipe what is left of deleted rows, and of their entries in the index if they had any."""

    def query(self, statement: str, values: Sequence[object] = ()) -> list[Record]:
        with self._connection() as connection:
            return self._run(connection, statement, values)

    @contextmanager
    def transaction(self, owner: str) -> Iterator[None]:
        """All or nothing, durable once it ends, and one writer at a time for each owner."""
        with self._connection():
            try:
                self._begin(owner)
                yield
                self.query("COMMIT")
            except BaseException:
                with suppress(StoreError):  # The database may have rolled back by itself.
                    self.query("ROLLBACK")
                raise

    def close(self) -> None:
        """A later use opens it again. One in memory lasts while anything refers to it."""
        if not self._in_memory:
            _close_all(self._idle)

    def failure(self, problem: str) -> StoreError:
        return StoreError(f"The store at {self.place} {problem}.")

    def _check_version(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise self.failure(
                f"has format {version}, and this Backfold reads up to {FORMAT_VERSION}. "
                "Upgrade Backfold; the store was left untouched"
            )

    @contextmanager
    def _connection(self) -> Iterator[C]:
        try:
            if (held := getattr(self._held, "connection", None)) is not None:
                yield held
                return
            with self._slots:
                self._held.connection = connection = self._take()
                try:
                    yield connection
                finally:
                    self._held.connection = None
                    self._idle.append(connection)
        except self.errors as error:
            raise self.failure(self._problem(error)) from None

    def _take(self) -> C:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return self._connect()
            if self._is_usable(connection):
                return connection
            connection.close()


def _close_all(idle: list[C]) -> None:
    with suppress(IndexError):
        while True:
            idle.pop().close()


def _before_fork() -> None:
    """A connection that two processes share corrupts its file or its socket."""
    for database in _ALL.copy():
        database.close()


_ALL: weakref.WeakSet[Database[Any]] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
