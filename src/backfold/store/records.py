"""Messages as rows: writing them, and reading them back checked.

A message is stored only together with all its ancestors. Each stored text has a checksum,
because a database notices damage to its own structure but not to the text inside it.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, TypeVar
from zlib import crc32

from backfold.core.history import History
from backfold.core.messages import Json, Message
from backfold.store.database import DAMAGED, Database, Record
from backfold.wire import wire_format

Db: TypeAlias = Database[Any]
T = TypeVar("T")

BATCH = 500
COLUMNS = "id, format, checksum, item"

# Written without a join, for which a planner might scan the table at every level.
LINE = """
    WITH RECURSIVE line (number) AS (
        SELECT number FROM messages WHERE owner = ? AND id = ?
        UNION ALL
        SELECT (SELECT parent FROM messages m WHERE m.number = line.number AND parent < m.number)
        FROM line WHERE number > 0)
"""
"""The numbers of a message and its ancestors, and then 0."""


def checksum(text: str, *keys: object) -> int:
    return crc32(text.encode(), crc32(" ".join(map(str, keys)).encode()))


def checked(db: Db, stored: object, text: object, *keys: object) -> str:
    if not isinstance(text, str) or stored != checksum(text, *keys):
        raise db.failure(DAMAGED)
    return text


def item_in(db: Db, row: Record) -> Json:
    """The wire item in a row of `COLUMNS`."""
    id, format, stored, text = row
    item: Json = json.loads(checked(db, stored, text, id, format))
    return item


def message_in(db: Db, row: Record) -> Message:
    item = item_in(db, row)
    message = wire_format(row[1]).read(item)
    message.id, message.item = row[0], item
    return message


def insert(db: Db, owner: str, format: str, parent: int, messages: Sequence[Message]) -> None:
    """Store a run of messages under the one numbered `parent`, or as a start if that is 0."""
    for batch in batches(messages):
        records = []
        for number, message in zip(db.reserve(len(batch)), batch, strict=True):
            text = json.dumps(message.item)
            keys = (message.id, format)
            records.append((number, parent, owner, *keys, checksum(text, *keys), text))
            parent = number
        db.insert_messages(records)


def save(db: Db, owner: str, format: str, history: History) -> int:
    """Store what is not stored yet. Returns how many messages already were."""
    length, number = stored_prefix(db, owner, history)
    if length < len(history):
        insert(db, owner, format, number, history[length:])
    return length


def stored_prefix(db: Db, owner: str, history: History) -> tuple[int, int]:
    """How many of the first messages are stored, and the number of the last of them."""
    for start, messages in backwards(history):
        ids = [message.id for message in messages]
        statement = f"SELECT number, id FROM messages WHERE owner = ? AND id IN ({marks(ids)})"
        if found := db.query(statement, (owner, *ids)):
            number, id = max(found)
            return start + ids.index(id) + 1, number
    return 0, 0


def line(db: Db, owner: str, head: str, columns: str) -> list[Record]:
    """Columns of the history that ends at the id `head`, oldest first."""
    numbers = [number for (number,) in db.query(f"{LINE} SELECT * FROM line", (owner, head))]
    if numbers and numbers.pop() != 0:
        raise db.failure(DAMAGED)
    rows = numbered(db, sorted(numbers), columns)
    return rows if len(rows) == len(numbers) else []  # It was forgotten meanwhile.


def numbered(db: Db, numbers: Sequence[int], columns: str) -> list[Record]:
    """Columns of the messages with these rising numbers."""
    return [
        row
        for batch in batches(numbers)
        for row in db.query(
            f"SELECT {columns} FROM messages m WHERE number IN ({marks(batch)}) ORDER BY number",
            batch,
        )
    ]


def backwards(values: Sequence[T]) -> Iterator[tuple[int, Sequence[T]]]:
    """Growing batches from the end, each with its start: what is sought is usually recent."""
    stop, size = len(values), 8
    while stop:
        start = max(0, stop - size)
        yield start, values[start:stop]
        stop, size = start, min(BATCH, size * 6)


def batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    return (values[start : start + BATCH] for start in range(0, len(values), BATCH))


def marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))
