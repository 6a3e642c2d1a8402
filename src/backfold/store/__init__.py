"""Where archived messages and checkpoints live."""

import os

from backfold.store.archive import Archive, Conversation
from backfold.store.sqlite import SQLite

__all__ = ["Archive", "Conversation", "open_archive"]


def open_archive(location: str | os.PathLike[str] | None) -> Archive:
    """The store at a path, or one in memory for `None`. Nothing is opened until it is used."""
    return Archive(SQLite(location))
