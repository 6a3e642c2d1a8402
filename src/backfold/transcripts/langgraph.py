"""LangGraph's SQLite checkpointer, where Deep Agents keeps its sessions."""

import sqlite3
from collections.abc import Hashable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from backfold.core.errors import FormatError, SettingsError, needs_extra
from backfold.core.messages import Json
from backfold.transcripts import langchain
from backfold.transcripts.branches import Rewritten, ancestry
from backfold.transcripts.files import check_size
from backfold.transcripts.recorder import Recorder

NAME = "LangGraph"
_THREAD = "WHERE thread_id = ? AND checkpoint_ns = ''"


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def record(path: Path, thread: str, log: Recorder, notes: list[str]) -> None:
    """Read one thread: by default the one that was written last."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            database.execute("BEGIN")  # One snapshot, while the agent may be writing.
            langchain.play(log, *_replay(database, _chosen(database, thread, notes)))
    except sqlite3.Error as error:
        raise FormatError(
            f"it is not a LangGraph checkpoint database ({error}). For a Backfold store, give a "
            "conversation's address and --store."
        ) from None


def _chosen(database: sqlite3.Connection, thread: str, notes: list[str]) -> str:
    rows = database.execute(
        "SELECT thread_id FROM checkpoints WHERE checkpoint_ns = '' "
        "GROUP BY thread_id ORDER BY max(checkpoint_id) DESC"
    )
    threads = [str(name) for (name,) in rows]
    newest = ", ".join(threads[:5]) or "none"
    if not threads or (thread and thread not in threads):
        raise FormatError(f"it has no thread {thread!r}. Choose from the newest: {newest}.")
    if not thread and len(threads) > 1:
        notes.append(f"The newest of {len(threads):,} threads. Choose with FILE#THREAD: {newest}.")
    return thread or threads[0]


def _replay(database: sqlite3.Connection, thread: str) -> tuple[Rewritten, dict[int, Json]]:
    """Most checkpoints hold no messages; the writes between them do."""
    links = database.execute(
        f"SELECT checkpoint_id, parent_checkpoint_id FROM checkpoints {_THREAD} ORDER BY 1",
        (thread,),
    ).fetchall()
    numbers = {link[0]: number for number, link in enumerate(links)}
    messages, size = Rewritten(), 0
    events: dict[int, Json] = {}
    for number in ancestry(len(links) - 1, lambda number: numbers.get(links[number][1])):
        (blob,) = database.execute(
            f"SELECT checkpoint FROM checkpoints {_THREAD} AND checkpoint_id = ?",
            (thread, links[number][0]),
        ).fetchone()
        writes = database.execute(
            f"SELECT value FROM writes {_THREAD} AND checkpoint_id = ? AND channel = 'messages' "
            "ORDER BY task_id, idx",
            (thread, links[number][1]),
        ).fetchall()
        check_size(len(blob) + (size := size + sum(len(value) for (value,) in writes)))
        values = _unpacked(blob)["channel_values"]
        if (event := values.get(langchain.EVENT)) and event != next(
            reversed(events.values()), None
        ):
            events[len(messages.history)] = event  # It is committed with the reply that it led to.
        if values.get("messages") is not None:
            messages.replace(dict(_keyed(values["messages"], messages)))
        else:
            for (value,) in writes:
                _write(messages, _unpacked(value))
    return messages, events


def _write(messages: Rewritten, value: Any) -> None:
    if isinstance(value, dict) and (whole := value.get("__overwrite__", value.get("value"))):
        messages.replace(dict(_keyed(whole, messages)))
        return
    written = list(_keyed(value if isinstance(value, list) else [value], messages))
    if all(message["role"] != "remove" for _, message in written):
        for key, message in written:
            messages.put(key, message)
        return
    live = dict(messages.live)
    for key, message in written:
        if key == "__remove_all__":
            live.clear()
        elif message["role"] == "remove":
            live.pop(key, None)
        else:
            live[key] = message
    messages.replace(live)


def _keyed(listed: list[Any], messages: Rewritten) -> Iterator[tuple[Hashable, Json]]:
    for number, message in enumerate(map(langchain.fields, listed), len(messages.history)):
        yield message.get("id") or number, message


def _unpacked(blob: bytes) -> Any:
    """Plain data. The classes that a blob names are never imported."""
    try:
        import ormsgpack
    except ImportError:
        raise SettingsError(needs_extra("it", "langchain")) from None

    def extension(code: int, data: bytes) -> Any:
        inner = _unpacked(data)
        return inner if code == 7 else inner[2]  # A snapshot, or [module, class, fields, ...].

    return ormsgpack.unpackb(blob, ext_hook=extension, option=ormsgpack.OPT_NON_STR_KEYS)
