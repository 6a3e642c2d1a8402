"""The session: a compactor, one history, and the means to steer its cuts."""

import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from types import TracebackType
from typing import Any, Self, TypedDict, Unpack

from backfold.compactor import Compactor
from backfold.core import archive, recall_tool
from backfold.core.archive import Hit, Query
from backfold.core.checkpoint import UNDONE, Checkpoint, project
from backfold.core.errors import AddressError, FormatError, SettingsError
from backfold.core.history import History, snapshot
from backfold.core.limits import MAX_PAGE_CHARS
from backfold.core.messages import Json, Message
from backfold.core.policy import Pins, Policy
from backfold.core.tokens import Counter
from backfold.engine.prepared import Options, Prepared, Step
from backfold.session import spill
from backfold.session.owned import Owned
from backfold.store import Archive
from backfold.store.sessions import SessionLog
from backfold.summarizers import Summarizer, SummarizerLike

MAX_NAME_CHARS = 200


class Settings(TypedDict, total=False):
    """Those of `Compactor`."""

    window: int | None
    reserve: int | None
    budget: int | None
    policy: str | Policy
    format: str
    store: str | os.PathLike[str] | Archive | None
    summarizer: SummarizerLike | Summarizer | None
    counter: Counter | None
    owner: str


class Session:
    """One conversation, stored as it grows. Safe to share between threads.

    name: opens the session of that name if the store has one. By default a new one is made up.
    The other settings are those of `Compactor`.
    """

    _owned: Owned
    _notes: Json
    """What is stored beside the history: the leading system messages, and the pins."""

    def __init__(self, name: str | None = None, **settings: Unpack[Settings]) -> None:
        self.name = _name(name)
        self._settings = settings
        self._compactor = Compactor(**settings)
        self._engine, self._owner = self._compactor.engine, self._compactor.owner
        self._log = SessionLog(self._engine.archive, self._owner, self.name, self._engine.wire.name)
        self._engine.settings = self._log.scope + self._engine.settings
        self._lock = threading.RLock()
        self._fields: Json = {}
        self._page_chars = MAX_PAGE_CHARS
        self._load()

    @property
    def messages(self) -> list[Json]:
        """A copy of all that was appended, whatever has been cut since."""
        with self._lock:
            items = [message.item for message in self._owned.current]
            return [snapshot(item) for item in self._notes["leading"] + items]

    @property
    def pins(self) -> Pins:
        return Pins(tuple(self._notes["texts"]), frozenset(self._notes["tools"]))

    @property
    def recall_tool(self) -> Json:
        """The tool to add to a request's `tools`. Answer its calls with `answer_recall`."""
        return self._compactor.recall_tool

    def append(self, *messages: Any) -> None:
        """Add messages, as dicts or SDK objects. They are stored at once: all or none."""
        new, wire = [snapshot(message) for message in messages], self._engine.wire
        if not all(isinstance(item, dict) for item in new):
            raise FormatError("A message must be a dict. To add a list, write append(*messages).")
        with self._lock:
            notes, owned = self._notes, self._owned
            if new and not owned.items:
                request = wire.open({wire.items_key: new})
                for item in request.leading:
                    wire.read(item)
                notes, new = {**notes, "leading": notes["leading"] + request.leading}, request.items
            history = owned.extended(new)
            self._log.save(history, len(owned.items), notes)
            owned.accept(history, new)
            self._notes = notes

    def prepare(self, **fields: Any) -> Prepared:
        """The request to send now. `fields` are the rest of it: `model`, `tools` and so on."""
        with self._lock:
            self._fields = fields
            return self._step(fields)

    def observe(self, prepared: Prepared, response: Any) -> None:
        """Learn the request's true size from the response. This does not append the reply."""
        self._compactor.observe(prepared, response)

    def recover(self, prepared: Prepared, error: object) -> Prepared:
        """A strictly smaller request after an overflow. Any other error is raised as it is."""
        with self._lock:
            return self._lent(self._compactor.recover(prepared, error))

    def compact(self, focus: str = "", **fields: Any) -> Prepared:
        """Cut now. Without `fields`, those of the last `prepare` apply."""
        return self._step(fields or self._fields, cause="manual", focus=focus)

    def preview(self, focus: str = "", **fields: Any) -> Prepared:
        """What `compact` would give, with nothing changed."""
        return self._step(fields or self._fields, cause="manual", focus=focus, dry_run=True)

    def undo(self, **fields: Any) -> bool:
        """Take back the latest cut that still stands. `False` if there is none."""
        with self._lock:
            engine, history = self._engine, self._owned.current
            cuts: list[Checkpoint | None] = [None]
            for checkpoint in self._log.checkpoints(history.head, engine.settings):
                cuts = cuts[:-1] if checkpoint.reason == UNDONE else [*cuts, checkpoint]
            if len(cuts) < 2:
                return False
            source, options = engine.wire.open(self._body(fields or self._fields)), self._options()
            now = engine.situation(source, options)
            step = Step(
                source=source, options=options, before=now, view=now.view, checkpoint=None, weight=0
            )
            engine.record(step, project(history, cuts[-2], engine.wire.read), UNDONE, cuts[-2])
            return True

    def pin(self, text: str | None = None, *, tool: str | None = None) -> None:
        """Keep this text, or this tool's results, word for word through every later cut."""
        self._set_pinned(text, tool, pinned=True)

    def unpin(self, text: str | None = None, *, tool: str | None = None) -> None:
        self._set_pinned(text, tool, pinned=False)

    def spill(self, output: str | bytes | Iterable[str | bytes], keep: int = 8_000) -> str:
        """Archive a tool's output, and return the text to give as its result.

        That is its address and about `keep` characters of its start and end; or, if it is no
        longer than that, the output itself.
        """
        if keep < 0:
            raise SettingsError(f"`keep` is {keep}. Give a number of characters, 0 or more.")
        text = spill.gathered(output)
        if len(text) <= keep:
            return text
        message = spill.as_message(text)
        with self._lock:
            self._log.save(self._owned.current, len(self._owned.items), self._notes, message)
        return spill.stand_in(message, keep)

    def branch(self, at: int | str = -1, name: str | None = None) -> "Session":
        """A session of its own that ends with the message `at`: an address, or an index into
        `messages`. It starts with the pins, and with the cuts made up to there."""
        name, engine = _name(name), self._engine
        with self._lock:
            whole, leading = self._owned.current, self._notes["leading"]
            count = self._position(at) + 1
            history = History(whole.chain, max(0, count - len(leading)))
            notes = {**self._notes, "leading": leading[:count]}
            self._log.branch(name, history, notes, whole=len(history) == len(whole))
        shared: Settings = {"store": engine.archive, "summarizer": self._compactor.summarizer}
        branch = Session(name, **(self._settings | shared))
        branch._fields = self._fields
        return branch

    def search(self, query: str, limit: int = 10) -> list[Hit]:
        """Where all the words of `query` occur in this session: live, archived or spilled."""
        return archive.search(self._newest_first(), Query.parse(query), limit)

    def recall(self, address: str, offset: int = 0, limit: int | None = None) -> str:
        """The original text at an address; or `limit` characters of it, from `offset`."""
        prefix, part = archive.parse_address(address)
        message = self._find(prefix)
        if archive.names_history(address):
            return archive.page(archive.as_markdown(self._owned.current, message), offset, limit)
        return archive.page(archive.original(message, part), offset, limit)

    def answer_recall(self, arguments: str | Json) -> str:
        """The result for a call of the recall tool. It reaches only this session."""
        return recall_tool.answer(
            arguments, self._find, self.search, lambda _: self._owned.current, self._page_chars
        )

    def forget(self) -> None:
        """Delete the session, sparing what its branches share with it. It is then empty."""
        with self._lock:
            self._log.forget()
            self._load()

    def close(self) -> None:
        self._compactor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close()

    def _load(self) -> None:
        notes, items = self._log.load()
        self._notes = {"leading": [], "texts": [], "tools": [], **notes}
        self._owned = self._engine.chains = Owned(self._engine.wire)
        self._owned.accept(self._owned.extended(items), items)

    def _body(self, fields: Json) -> Json:
        key = self._engine.wire.items_key
        if key in fields:
            raise SettingsError(f"A session makes `{key}` itself. Add to them with `append`.")
        self._owned.restore()
        return {**fields, key: snapshot(self._notes["leading"]) + self._owned.items}

    def _options(self) -> Options:
        return Options(owner=self._owner, pins=self.pins)

    def _step(self, fields: Json, **options: Any) -> Prepared:
        with self._lock:
            body = self._body(fields)
            return self._lent(self._compactor.prepare(body, replace(self._options(), **options)))

    def _lent(self, prepared: Prepared) -> Prepared:
        if step := prepared.step:
            self._owned.lend(step.view.rows)
            self._page_chars = step.before.budgets.page_chars
        return prepared

    def _set_pinned(self, text: str | None, tool: str | None, *, pinned: bool) -> None:
        given = {kind: value for kind, value in (("texts", text), ("tools", tool)) if value}
        if not given or not all(isinstance(each, str) and each.strip() for each in given.values()):
            raise SettingsError("There is nothing to pin. Give a text, or a tool's name as `tool`.")
        with self._lock:
            notes = dict(self._notes)
            for kind, value in given.items():
                notes[kind] = [each for each in notes[kind] if each != value] + [value] * pinned
            self._log.save(self._owned.current, len(self._owned.items), notes)
            self._notes = notes

    def _position(self, at: int | str) -> int:
        history, leading = self._owned.current, len(self._notes["leading"])
        if isinstance(at, str):
            prefix = archive.parse_address(at)[0]
            found = [n for n, each in enumerate(history, leading) if each.id.startswith(prefix)]
        else:
            found = list(range(leading + len(history))[at : at + 1 or None])
        if not found:
            raise AddressError(f"This session has no message {at}. Choose one from `messages`.")
        return found[0]

    def _find(self, prefix: str) -> Message:
        for message in self._owned.current:
            if message.id.startswith(prefix):
                return message
        for _, id in self._log.spills():
            if id.startswith(prefix):
                return self._engine.archive.message(self._owner, id)
        raise AddressError(f"This session has nothing at m{prefix}. Try a search.")

    def _newest_first(self) -> Iterator[Message]:
        """Spilled outputs are read from the store only when the search gets to them."""
        history, spills = self._owned.current, self._log.spills()
        for length in range(len(history), -1, -1):
            while spills and spills[-1][0] >= length:
                yield self._engine.archive.message(self._owner, spills.pop()[1])
            yield from history[length - 1 : length]


def _name(given: str | None) -> str:
    if given is None:
        return os.urandom(8).hex()
    if not (isinstance(given, str) and given.isprintable() and 0 < len(given) <= MAX_NAME_CHARS):
        raise SettingsError(
            f"A session's name is a line of up to {MAX_NAME_CHARS} characters. "
            "Give settings by keyword, as in Session(window=64_000)."
        )
    return given
