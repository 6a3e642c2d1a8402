"""Deleting conversations, and sparing whatever another one shares with them."""

from collections.abc import Collection
from itertools import takewhile

from backfold.store import records
from backfold.store.records import COLUMNS, Db, marks
from backfold.store.searching import index_texts, indexed_upto

_CHILDREN = "(SELECT count(*) FROM messages child WHERE child.parent = m.number)"


def forget(
    db: Db, owner: str, heads: Collection[str], names: Collection[str], *, scrub: bool = True
) -> int:
    """Delete conversations by head and sessions by name. Returns how many messages went."""
    with db.transaction(owner):
        ends = list(heads)
        for head in heads:
            db.query("DELETE FROM conversations WHERE owner = ? AND head = ?", (owner, head))
        for name in names:
            ends += _drop_session(db, owner, name)
        rows = db.query(
            "SELECT head FROM conversations WHERE owner = ? "
            "UNION ALL SELECT head FROM sessions WHERE owner = ? "
            "UNION ALL SELECT id FROM spills WHERE owner = ?",
            (owner,) * 3,
        )
        spared = {head for (head,) in rows}
        mark = indexed_upto(db, owner)
        deleted = [number for end in ends for number in _delete_line(db, owner, end, spared, mark)]
    if scrub:
        db.scrub(index=any(number <= mark for number in deleted))
    return len(deleted)


def _drop_session(db: Db, owner: str, name: str) -> list[str]:
    """Returns the ids that it alone may have been holding."""
    key = (owner, name)
    db.query(
        "DELETE FROM checkpoints WHERE owner = ? AND substr(settings, 1, ?) = ?",
        (owner, len(session_scope(name)), session_scope(name)),
    )
    rows = db.query("DELETE FROM sessions WHERE owner = ? AND name = ? RETURNING head", key)
    rows += db.query("DELETE FROM spills WHERE owner = ? AND name = ? RETURNING id", key)
    return [id for (id,) in rows]


def session_scope(name: str) -> str:
    """What starts the settings of a session's checkpoints, which are thus its own."""
    return f"{len(name)}:{name}:"


def _delete_line(db: Db, owner: str, head: str, spared: set[str], mark: int) -> list[int]:
    newest_first = records.line(db, owner, head, f"number, id, {_CHILDREN}")[::-1]
    alone = list(
        takewhile(
            lambda row: row[1] not in spared and row[2] == (0 if row[1] == head else 1),
            newest_first,
        )
    )
    for batch in records.batches(alone[::-1]):
        numbers, ids, _ = zip(*batch, strict=True)
        rows = records.numbered(db, [n for n in numbers if n <= mark], f"number, {COLUMNS}")
        db.unindex(owner, index_texts(db, rows))
        db.query(
            f"DELETE FROM checkpoints WHERE owner = ? AND head IN ({marks(ids)})", (owner, *ids)
        )
        db.query(f"DELETE FROM messages WHERE number IN ({marks(numbers)})", numbers)
    return [number for number, _, _ in alone]
