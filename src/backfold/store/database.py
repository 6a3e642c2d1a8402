"""What the archive needs from a database. Statements are plain SQL with `?` for values."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol


class Database(Protocol):
    """Safe for many threads. Every failure is a `StoreError`."""

    def query(self, statement: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]: ...

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None: ...

    def transaction(self) -> AbstractContextManager[None]:
        """All or nothing, durable once it ends, and one writer at a time."""

    def index(self, texts: Iterable[tuple[int, str]]) -> None:
        """Add lower-case texts to the search index, by their messages' numbers."""

    def unindex(self, texts: Iterable[tuple[int, str]]) -> None: ...

    def candidates(self, owner: str, terms: Sequence[str]) -> Iterator[tuple[str, str, str]]:
        """Id, format and item of each message that may hold all the terms, newest first."""

    def scrub(self) -> None:
        """Leave no trace of what was deleted."""

    def close(self) -> None: ...
