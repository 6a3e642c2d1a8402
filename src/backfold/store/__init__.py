"""Where archived messages and checkpoints live."""

import os
import re

from backfold.core.errors import SettingsError, needs_extra
from backfold.store.archive import Archive, Conversation
from backfold.store.sqlite import SQLite

__all__ = ["Archive", "Conversation", "open_archive"]

_POSTGRES = re.compile(r"\A\s*postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
_OTHER_DATABASE = re.compile(r"^\W*\w[\w+.-]+:/|\bpassword\s*=|:[^/\\@]{0,1000}+@")


def open_archive(location: str | os.PathLike[str] | None) -> Archive:
    """The store at a path or a PostgreSQL URL, or one in memory. It is opened on first use."""
    if location is None or location == ":memory:":
        return Archive(SQLite(None))
    text = os.fspath(location)
    if scheme := _POSTGRES.match(text):
        try:
            from backfold.store.postgres import Postgres
        except ImportError as error:
            raise SettingsError(needs_extra("A PostgreSQL store", "postgres")) from error
        return Archive(Postgres(f"postgresql://{text[scheme.end() :].strip()}"))
    if not text.strip() or _OTHER_DATABASE.search(text):  # Not shown: it may hold a password.
        raise SettingsError(
            "The store is neither a file's path nor a PostgreSQL URL. Give a path, or a string "
            "such as postgresql://user@host/database."
        )
    return Archive(SQLite(text))
