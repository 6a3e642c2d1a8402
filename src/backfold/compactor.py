"""The library's front door: one engine, driven with or without `await`."""

import os
from types import TracebackType
from typing import Any, Self

from backfold.core import archive, recall_tool
from backfold.core.archive import Hit, Query
from backfold.core.errors import AddressError, BackfoldError, SettingsError, SummaryError
from backfold.core.limits import MAX_PAGE_CHARS
from backfold.core.messages import Json, Message
from backfold.core.overflow import classify_error
from backfold.core.policy import Policy, SummaryRequest
from backfold.core.tokens import Counter, estimate
from backfold.engine.binding import recall_schema
from backfold.engine.engine import Engine, Stepping
from backfold.engine.narrator import Narrator
from backfold.engine.prepared import Options, Prepared
from backfold.policies import policy_named
from backfold.store import Archive, open_archive
from backfold.summarizers import Summarizer, SummarizerLike, as_summarizer
from backfold.wire import wire_format

LOCAL_OWNER = "local"


class Compactor:
    """Builds each request of any number of conversations. Safe to share between threads.

    window: the model's limit in tokens. May be left out for a well-known model.
    reserve: room for the reply. By default the request's output limit, up to 1/4 of the window.
    budget: cut once a request passes this size, to save money.
    policy: a name such as `fold` or `pi`, or a policy object.
    format: `chat`, `responses`, `anthropic` or `gemini`.
    store: a file's path or a PostgreSQL URL. By default the archive is in memory.
    summarizer: a callable from chat messages to text, or an endpoint. `fold` needs none.
    counter: a callable from text to its exact number of tokens, in place of the estimate.
    owner: whose archive this is. Owners never see each other's conversations.
    """

    def __init__(
        self,
        window: int | None = None,
        *,
        reserve: int | None = None,
        budget: int | None = None,
        policy: str | Policy = "fold",
        format: str = "chat",
        store: str | os.PathLike[str] | Archive | None = None,
        summarizer: SummarizerLike | Summarizer | None = None,
        counter: Counter | None = None,
        owner: str = LOCAL_OWNER,
    ) -> None:
        chosen = policy_named(policy) if isinstance(policy, str) else policy
        if chosen.needs_summarizer and summarizer is None:
            raise SettingsError(
                f"The {chosen.name} policy needs a summariser. Give one, or use the fold policy."
            )
        self.owner = owner
        self.summarizer = None if summarizer is None else as_summarizer(summarizer)
        self._owns_archive = not isinstance(store, Archive)
        self.engine = Engine(
            wire=wire_format(format),
            policy=chosen,
            archive=store if isinstance(store, Archive) else open_archive(store),
            count=counter or estimate,
            window=window,
            reserve=reserve,
            budget=budget,
            narrator=Narrator(self.summarizer.summarize) if self.summarizer else None,
        )

    @property
    def recall_tool(self) -> Json:
        """The tool to add to a request's `tools`. Answer its calls with `answer_recall`."""
        return recall_schema(self.engine.wire)

    def prepare(self, body: Json, options: Options | None = None) -> Prepared:
        """The request to send for `body`, which holds the whole history and is never modified."""
        return self._drive(self.preparing(body, options))

    def observe(self, prepared: Prepared, response: Any) -> None:
        """Learn the request's true size from the response: a dict or an SDK object."""
        self.engine.observe(prepared, self.engine.wire.usage(response))

    def recover(self, prepared: Prepared, error: object) -> Prepared:
        """A strictly smaller request after an overflow. Any other error is raised as it is."""
        return self._drive(self.recovering(prepared, error))

    def search(self, prepared: Prepared, query: str, limit: int = 10) -> list[Hit]:
        """Where all the words of `query` occur in this conversation, live or archived."""
        if prepared.step is None:
            return []
        history, owner = prepared.step.before.history, prepared.step.options.owner
        hits = archive.search(history[::-1], Query.parse(query), limit)
        if hits:  # An address is stored before it is shown.
            self.engine.archive.save(owner, self.engine.wire.name, history)
        return hits

    def recall(self, address: str, offset: int = 0, limit: int | None = None) -> str:
        """The original text at an address; or `limit` characters of it, from `offset`."""
        prefix, part = archive.parse_address(address)
        message = self.engine.archive.message(self.owner, prefix)
        if archive.names_history(address):
            history = self.engine.archive.history(self.owner, message)
            return archive.page(archive.as_markdown(history, message), offset, limit)
        return archive.page(archive.original(message, part), offset, limit)

    def answer_recall(self, prepared: Prepared, arguments: str | Json) -> str:
        """The result for a call of the recall tool. It reaches only this conversation."""
        situation = prepared.step.before if prepared.step else None
        history = situation.history if situation else ()

        def find(prefix: str) -> Message:
            for message in history:
                if message.id.startswith(prefix):
                    return message
            raise AddressError(f"This conversation has nothing at m{prefix}. Try a search.")

        chars = situation.budgets.page_chars if situation else MAX_PAGE_CHARS
        return recall_tool.answer(
            arguments, find, lambda query: self.search(prepared, query), lambda _: history, chars
        )

    def forget(self, prepared: Prepared) -> None:
        """Delete this conversation from the store, sparing any start that another shares."""
        if prepared.step is not None:
            history, owner = prepared.step.before.history, prepared.step.options.owner
            self.engine.archive.forget_history(owner, history)
            self.engine.chains.drop(owner)

    def close(self) -> None:
        if self.summarizer is not None:
            self.summarizer.close()
        if self._owns_archive:
            self.engine.archive.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close()

    def preparing(self, body: Json, options: Options | None = None) -> Stepping:
        """`prepare`, for a driver of your own to run."""
        return self.engine.prepare(body, options or Options(owner=self.owner))

    def recovering(self, prepared: Prepared, error: object) -> Stepping:
        """`recover`, for a driver of your own to run."""
        refusal = classify_error(error)
        if refusal.kind != "other":
            return self.engine.recover(prepared, refusal)
        if isinstance(error, BaseException):
            raise error
        raise BackfoldError("That error is not an overflow. A smaller request would not mend it.")

    def _drive(self, stepping: Stepping) -> Prepared:
        want = advance(stepping, None)
        while isinstance(want, SummaryRequest):
            try:
                answer: str | SummaryError = self.require_summarizer().summarize(want)
            except SummaryError as error:
                answer = error
            want = advance(stepping, answer)
        return want

    def require_summarizer(self) -> Summarizer:
        if self.summarizer is None:
            raise SummaryError("no summariser is set")
        return self.summarizer


def advance(stepping: Stepping, answer: str | SummaryError | None) -> SummaryRequest | Prepared:
    """Run a step until it wants a summary or is done."""
    try:
        if isinstance(answer, SummaryError):
            return stepping.throw(answer)
        return next(stepping) if answer is None else stepping.send(answer)
    except StopIteration as stop:
        prepared: Prepared = stop.value
        return prepared
