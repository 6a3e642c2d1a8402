"""A history that only its session changes, so that a step need not compare it with anything."""

from collections.abc import Sequence

from backfold.core.errors import LimitError
from backfold.core.history import Chain, History, snapshot
from backfold.core.limits import MAX_MESSAGES
from backfold.core.messages import Json
from backfold.core.rows import Row
from backfold.engine.chains import Chains
from backfold.wire.base import Wire


class Owned(Chains):
    """Stands in for the engine's way of recognising conversations: here there is only one."""

    def __init__(self, wire: Wire) -> None:
        super().__init__(wire.read)
        self.current = History(Chain(), 0)
        self.items: list[Json] = []
        """The copies that requests are made of, and that callers therefore get hold of."""
        self._wire = wire
        self._lent: Sequence[Row] = ()

    def history(self, owner: str, items: Sequence[Json]) -> History:
        return History(self.current.chain, len(items))

    def extended(self, new: Sequence[Json]) -> History:
        """The history with these items after it. It becomes ours only through `accept`."""
        if len(self.items) + len(new) > MAX_MESSAGES:
            raise LimitError(f"A session holds up to {MAX_MESSAGES:,} messages. Start a new one.")
        return self.current.chain.follow([*self.items, *new], self._wire.read, len(self.items))

    def accept(self, history: History, new: Sequence[Json]) -> None:
        self.current = history
        self.items += new

    def lend(self, rows: Sequence[Row]) -> None:
        self._lent = rows

    def restore(self) -> None:
        """Undo what the caller did to the last request's messages: cache marks, for instance."""
        items = self.items
        for row in self._lent:
            if row.index is not None and items[row.index] != row.source.item:
                items[row.index] = snapshot(row.source.item)
