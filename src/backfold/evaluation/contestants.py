"""What is measured: one of Backfold's policies, or anybody's compactor."""

import inspect
import pkgutil
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from backfold.compactor import Compactor
from backfold.core.archive import ADDRESS
from backfold.core.budgets import check_sizes, default_reserve
from backfold.core.errors import FormatError, SettingsError
from backfold.core.history import snapshot
from backfold.core.messages import Json
from backfold.core.policy import Policy
from backfold.core.tokens import Counter
from backfold.engine.prepared import Prepared
from backfold.evaluation.provider import Provider, Receipt, counter_named
from backfold.evaluation.summaries import Summaries
from backfold.policies import POLICIES, Fold, Passive
from backfold.summarizers import Summarizer

DEFAULT_POLICIES = tuple(name for name in POLICIES if name != Passive.name)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    window: int
    reserve: int
    budget: int | None = None
    tokenizer: str = "estimate"
    summarizer: Summarizer | None = None

    @classmethod
    def of(cls, window: int, reserve: int | None = None, **others: Any) -> "Settings":
        check_sizes(window, reserve, others.get("budget"))
        reserve = default_reserve(window, None) if reserve is None else reserve
        return cls(window=window, reserve=reserve, **others)

    @property
    def limit(self) -> int:
        return self.window - self.reserve

    @property
    def tokens(self) -> Counter:
        return counter_named(self.tokenizer)

    def to_json(self) -> Json:
        shown = {name: getattr(self, name) for name in ("window", "reserve", "budget", "tokenizer")}
        source = self.summarizer and self.summarizer.source
        return {**shown, "summarizer": source and getattr(source, "model", "a function")}


@dataclass(frozen=True, slots=True)
class Sent:
    messages: list[Json]
    receipt: Receipt
    cut: bool
    rescued: bool = False
    """The gate turned the policy's plan down at this step, and `fold` planned instead."""
    on_rescue: bool = False
    """The request rests on such a fold, made now or earlier."""


class Run(ABC):
    """One compactor working on one conversation."""

    addresses: re.Pattern[str] | None = None
    """What its addresses look like, if it has any."""

    def __init__(self, tools: list[Json], settings: Settings) -> None:
        self.provider = Provider(tools, settings.tokens)
        self.summaries = Summaries(settings.summarizer, settings.window, settings.tokens)

    @abstractmethod
    def send(self, history: list[Json]) -> Sent:
        """Compact the history and hand the request to the provider. May raise anything."""

    @abstractmethod
    def recall(self, address: str) -> str: ...

    @abstractmethod
    def search(self, query: str) -> list[str]:
        """The addresses at which the words occur."""

    @abstractmethod
    def answer_recall(self, arguments: Json) -> str:
        """The result for a model's call of the recall tool."""

    @abstractmethod
    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Contestant:
    name: str
    start: Callable[[list[Json], Settings], Run]
    """Takes the conversation's tools."""


def contestant(name: str, found: Any = None) -> Contestant:
    """By a policy's name or as `module:function`; or `found`, under that name."""
    found = found or POLICIES.get(name) or _imported(name)
    if name in POLICIES or (inspect.isclass(found) and hasattr(found, "plan")):
        found = found() if callable(found) else found
    if hasattr(found, "plan"):
        return Contestant(name, partial(_OwnRun, found))
    if not callable(found):
        raise SettingsError(f"{name} is no compactor. Name a function from messages to messages.")
    return Contestant(name, partial(_OutsideRun, found))


def _imported(name: str) -> object:
    if ":" not in name:
        raise SettingsError(
            f"There is no policy {name!r}. Choose from {', '.join(POLICIES)}, "
            "or name a compactor of your own as module:function."
        )
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise SettingsError(
            f"{name} could not be imported ({type(error).__name__}: {error}). Name it as "
            "module:function, with the module in this folder or on PYTHONPATH."
        ) from error


class _OwnRun(Run):
    addresses = ADDRESS

    def __init__(self, policy: Policy, tools: list[Json], settings: Settings) -> None:
        super().__init__(tools, settings)
        self._tools = {"tools": tools} if tools else {}
        self._is_fold = isinstance(policy, Fold)
        self._prepared = Prepared(request={})
        self._compactor = Compactor(
            settings.window,
            reserve=settings.reserve,
            budget=settings.budget,
            policy=policy,
            summarizer=self.summaries if policy.needs_summarizer or settings.summarizer else None,
        )

    def send(self, history: list[Json]) -> Sent:
        self._prepared = prepared = self._compactor.prepare({"messages": history, **self._tools})
        messages = prepared.request["messages"]
        receipt = self.provider.receive(messages)
        self._compactor.observe(prepared, {"usage": {"prompt_tokens": receipt.tokens}})
        checkpoint = prepared.step and prepared.step.checkpoint
        on_rescue = bool(checkpoint and checkpoint.policy == Fold.name) and not self._is_fold
        cut = prepared.compacted
        return Sent(messages, receipt, cut, on_rescue and cut, on_rescue)

    def recall(self, address: str) -> str:
        return self._compactor.recall(address)

    def search(self, query: str) -> list[str]:
        return [hit.address for hit in self._compactor.search(self._prepared, query)]

    def answer_recall(self, arguments: Json) -> str:
        return self._compactor.answer_recall(self._prepared, arguments)

    def close(self) -> None:
        self._compactor.close()


class _OutsideRun(Run):
    """A function, or a class of which each conversation gets its own instance."""

    def __init__(self, found: Callable[..., Any], tools: list[Json], settings: Settings) -> None:
        super().__init__(tools, settings)
        offered = {
            "window": settings.window,
            "reserve": settings.reserve,
            "limit": settings.limit,
            "tools": snapshot(tools),
            "count": self.provider.count,
            "summarize": self.summaries.of_messages,
        }
        asked = {k: v for k, v in offered.items() if k in inspect.signature(found).parameters}
        self._owner: Any = found(**asked) if inspect.isclass(found) else found
        self._compact: Any = self._owner if inspect.isclass(found) else partial(found, **asked)
        self._history: list[Json] = []
        """Its own copy, so that one which edits in place cannot spoil the others' runs."""
        if hasattr(self._owner, "recall"):
            self.addresses = re.compile(getattr(self._owner, "addresses", ADDRESS))

    def send(self, history: list[Json]) -> Sent:
        self._history += map(snapshot, history[len(self._history) :])
        messages = self._compact(list(self._history))
        if not isinstance(messages, list):
            raise FormatError(f"it returned a {type(messages).__name__}, not a list of messages")
        receipt = self.provider.receive(messages)
        return Sent(messages, receipt, receipt.rewritten)

    def recall(self, address: str) -> str:
        if not isinstance(text := self._owner.recall(address), str):
            raise LookupError(address)
        return text

    def search(self, query: str) -> list[str]:
        return list(self._owner.search(query)) if hasattr(self._owner, "search") else []

    def answer_recall(self, arguments: Json) -> str:
        try:
            if address := arguments.get("address"):
                return self.recall(address)
            return "\n".join(self.search(arguments["query"])) or "No match."
        except Exception as error:
            return f"The read failed: {type(error).__name__}."

    def close(self) -> None:
        self.summaries.close()
