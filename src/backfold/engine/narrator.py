"""Has `fold`'s narrative written in the background, so that no turn ever waits for it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from backfold.core.errors import SummaryError
from backfold.core.history import History
from backfold.core.policy import Narrative, Situation, SummaryRequest
from backfold.policies.fold import narrative

MAX_WRITERS = 4


@dataclass(slots=True)
class _Desk:
    """One conversation's narrative."""

    ready: Narrative | None = None
    length: int = 0
    """The length of history for which one was last asked."""
    busy: bool = False


class Narrator:
    def __init__(self, summarize: Callable[[SummaryRequest], str]) -> None:
        self._summarize = summarize
        self._lock = threading.Lock()
        self._writers = 0

    def ready(self, history: History) -> Narrative | None:
        desk: _Desk | None = history.chain.memo.get("narrative")
        told = desk.ready if desk else None
        if told and told.length <= len(history) and history[told.length - 1].id == told.head:
            return told
        return None

    def consider(self, situation: Situation) -> None:
        """Start on a narrative if a cut is near and the last one would not reach it."""
        desk: _Desk = situation.history.chain.memo.setdefault("narrative", _Desk())
        if desk.busy or not narrative.wanted(situation, desk.length):
            return
        with self._lock:
            if desk.busy or self._writers == MAX_WRITERS:
                return
            desk.busy, desk.length = True, len(situation.history)
            self._writers += 1
        threading.Thread(target=self._write, args=(desk, situation), daemon=True).start()

    def _write(self, desk: _Desk, situation: Situation) -> None:
        try:
            with suppress(SummaryError):
                text = self._summarize(narrative.request(situation))
                desk.ready = Narrative(text, len(situation.history), situation.history.head)
        finally:
            with self._lock:
                desk.busy = False
                self._writers -= 1
