"""Getting a summary from a model."""

import inspect
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from backfold.core.errors import SummaryError
from backfold.core.messages import Json
from backfold.core.policy import SummaryRequest

SummarizerLike: TypeAlias = Callable[[list[Json]], str | Awaitable[str]]


class Summarizer:
    def __init__(self, source: SummarizerLike) -> None:
        self._source = source

    def summarize(self, request: SummaryRequest) -> str:
        """The whole summary, or a `SummaryError`."""
        try:
            return _checked(self._source(request.messages))
        except Exception as error:
            raise SummaryError(type(error).__name__) from error

    async def asummarize(self, request: SummaryRequest) -> str:
        try:
            reply = self._source(request.messages)
            return _checked(await reply if inspect.isawaitable(reply) else reply)
        except Exception as error:
            raise SummaryError(type(error).__name__) from error

    def close(self) -> None:
        pass


def as_summarizer(source: "SummarizerLike | Summarizer") -> Summarizer:
    return source if isinstance(source, Summarizer) else Summarizer(source)


def _checked(reply: object) -> str:
    if not isinstance(reply, str) or not reply.strip():
        raise SummaryError("the reply was empty")
    return reply
