"""Recall that the client never sees: the model's calls, our answers, and their record."""

import threading
from dataclasses import replace
from functools import reduce

from backfold.compactor import Compactor
from backfold.core.checkpoint import spliced
from backfold.core.errors import BudgetError
from backfold.core.history import message_id
from backfold.core.messages import Call, Json, Message, Result
from backfold.core.quoting import well_formed
from backfold.core.recall_tool import NAME
from backfold.core.rows import Row
from backfold.engine.engine import Engine
from backfold.engine.prepared import Prepared, Step

MAX_CALLS = 8
"""How many calls are answered in one reply to the client, over all its rounds."""
MAX_ROUNDS = 6
"""After this many rounds the model is asked to reply without tools."""
LAST_ANSWERED_ROUND = MAX_ROUNDS - 2
MAX_UNCLAIMED = 32

ENOUGH = "[No more recall in this step. Go on with what you have; you can recall again after it.]"
NO_ROOM = "[There is no room for this text now. Search for the few words that you need.]"


class Hidden:
    """The rounds of one reply. Its methods use the store, so they may block."""

    def __init__(self, compactor: Compactor, prepared: Prepared) -> None:
        self.prepared = prepared
        """The client's request as it is sent, without these rounds."""
        self.rounds = self.calls = 0
        self._compactor, self._engine = compactor, compactor.engine
        self._rows: list[Row] = []
        self._reply: list[Json] = []

    @property
    def _step(self) -> Step:
        assert self.prepared.step is not None
        return self.prepared.step

    @property
    def head(self) -> str:
        return self._step.before.history.head

    def extended(self) -> Prepared:
        """The request for the next round."""
        return self._engine.extend(self.prepared, self._rows) if self._rows else self.prepared

    def answer(self, said: list[Json]) -> bool:
        """Take in a round. Returns whether it called only recall, so that another must follow."""
        rows = self._spliced(said)
        calls = [call for row in rows for call in row.message.calls]
        ours = [call for call in calls if call.name == NAME]
        self._rows += rows
        self.rounds += bool(ours)
        self._add_results(ours, [self._result(call) for call in ours])
        if ours and not self._fits():
            self._make_room(ours)
        # Responses has further items that only the client can answer.
        awaited = sum("call_id" in item or "approval" in item.get("type", "") for item in said)
        return bool(ours) and len(ours) >= max(len(calls), awaited)

    def rebase(self, prepared: Prepared) -> None:
        """Go on from a new cut, which reasoning that is bound to its prefix does not survive."""
        self.prepared = prepared
        if self._engine.wire.reasoning_rule(self._step.source) == "bound":
            self.strip()

    def strip(self) -> bool:
        """Remove the reasoning of these rounds. Returns whether there was any."""
        before, self._rows = self._rows, [row.without_reasoning() for row in self._rows]
        return before != self._rows

    def record(self, reply: list[Json]) -> None:
        """From now on, let these rounds stand wherever the client's history holds `reply`."""
        self._reply, rows, replaced = reply, self._rows, len(reply)
        while replaced and rows[-1].source.item == reply[replaced - 1] and not rows[-1].stripped:
            rows, replaced = rows[:-1], replaced - 1
        if reply:
            self._engine.splice(self.prepared, rows, reply, replaced)

    def record_if_reshaped(self, items: list[Json], reply: list[Message]) -> None:
        sent = [self._engine.wire.read(item) for item in self._reply]
        if reply[-1].id != reduce(message_id, sent, self.head) and _gist(reply) == _gist(sent):
            self._engine.splice(self.prepared, self._rows, items, len(items))

    def _result(self, call: Call) -> str:
        self.calls += 1
        if self.calls > MAX_CALLS or self.rounds > LAST_ANSWERED_ROUND:
            return ENOUGH
        return well_formed(self._compactor.answer_recall(self.prepared, call.text))

    def _add_results(self, calls: list[Call], texts: list[str]) -> None:
        results = (Result(c.id, text, name=c.name) for c, text in zip(calls, texts, strict=True))
        write = self._engine.wire.write
        self._rows += self._spliced([write(Message("tool", (result,))) for result in results])

    def _make_room(self, calls: list[Call]) -> None:
        step = self._step
        try:
            cut = self._compactor.prepare(step.source.body, replace(step.options, cause="manual"))
        except BudgetError:
            cut = self.prepared
        if cut is not self.prepared and cut.compacted:
            self.rebase(cut)
        refused = 0
        while refused < len(calls) and not self._fits():
            refused += 1
            del self._rows[-refused:]
            self._add_results(calls[-refused:], [NO_ROOM] * refused)

    def _fits(self) -> bool:
        return self.extended().tokens <= self._step.before.budgets.limit

    def _spliced(self, items: list[Json]) -> list[Row]:
        return [spliced(item, self._engine.wire.read, "hidden recall") for item in items]


class Unclaimed:
    """Replies with hidden rounds, until their clients send them back.

    A record hangs on the id that the reply should have. A client that reshapes the reply, by
    adding defaults to a call or splitting its text, gives it another, and needs a second record.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[tuple[str, str], Hidden] = {}
        """By owner, and by the id of the last message before the reply."""

    def add(self, owner: str, hidden: Hidden) -> None:
        with self._lock:
            self._waiting[owner, hidden.head] = hidden
            if len(self._waiting) > MAX_UNCLAIMED:
                del self._waiting[next(iter(self._waiting))]

    def claim(self, engine: Engine, owner: str, body: Json) -> None:
        if not self._waiting:
            return
        items = engine.wire.open(body).items
        history = engine.chains.history(owner, items)
        stop = len(history)
        while stop and history[stop - 1].role != "assistant":
            stop -= 1
        start = stop
        while start and history[start - 1].role == "assistant":
            start -= 1
        with self._lock:
            self._waiting.pop((owner, history.head), None)  # A retry: that reply was thrown away.
            hidden = self._waiting.pop((owner, history[start - 1].id), None) if start else None
        if hidden is not None:
            hidden.record_if_reshaped(items[start:stop], history[start:stop])


def _gist(reply: list[Message]) -> object:
    words = "".join("".join(message.text for message in reply).split())
    return words, [(call.id, call.name) for message in reply for call in message.calls]
