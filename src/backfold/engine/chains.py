"""Recognising a conversation from its messages alone, and remembering a bounded number."""

import threading
from collections import OrderedDict
from collections.abc import Sequence

from backfold.core.history import Chain, History, Reader, read_history
from backfold.core.messages import Json

MAX_CHAINS = 512
MAX_CHARS = 96_000_000
"""Text held for all conversations together. One that is dropped is read again when it returns."""


class Chains:
    def __init__(self, read: Reader) -> None:
        self._read = read
        self._lock = threading.Lock()
        self._recent: OrderedDict[Chain, tuple[str, int]] = OrderedDict()
        """Each chain's owner and counted size, least recently used first."""
        self._chars = 0

    def history(self, owner: str, items: Sequence[Json]) -> History:
        with self._lock:
            chain, agreed = self._closest(owner, items)
            if agreed:
                history = chain.follow(items, self._read, agreed)
                self._remember(owner, history.chain)
                return history
        history = read_history(items, self._read)  # Slow, so not under the lock.
        with self._lock:
            self._remember(owner, history.chain)
        return history

    def drop(self, owner: str) -> None:
        with self._lock:
            for chain in [chain for chain, (who, _) in self._recent.items() if who == owner]:
                self._chars -= self._recent.pop(chain)[1]

    def _closest(self, owner: str, items: Sequence[Json]) -> tuple[Chain, int]:
        best, most = Chain(), 0
        for chain, (who, _) in reversed(self._recent.items()):
            if who == owner and chain.may_agree_past(items, most):
                agreed = chain.agreement(items)
                if agreed > most:
                    best, most = chain, agreed
        return best, most

    def _remember(self, owner: str, chain: Chain) -> None:
        self._chars += chain.chars - self._recent.pop(chain, (owner, 0))[1]
        self._recent[chain] = (owner, chain.chars)
        while len(self._recent) > MAX_CHAINS or (self._chars > MAX_CHARS and len(self._recent) > 1):
            self._chars -= self._recent.popitem(last=False)[1][1]
