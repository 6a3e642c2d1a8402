"""`Compactor` for asyncio. Cuts and the store run in a worker thread, so the loop never waits."""

import asyncio
from collections.abc import Callable
from types import TracebackType
from typing import Any, Concatenate, ParamSpec, Self

from backfold.compactor import Compactor, advance
from backfold.core.archive import Hit
from backfold.core.errors import SummaryError
from backfold.core.messages import Json
from backfold.core.policy import SummaryRequest
from backfold.engine.engine import Stepping
from backfold.engine.prepared import Options, Prepared

P = ParamSpec("P")


def _wrapping(make: Callable[P, Compactor]) -> Callable[Concatenate[Any, P], None]:
    """A constructor with the very signature of `make`, which is thus written once."""

    def construct(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> None:
        self.sync = make(*args, **kwargs)

    return construct


class AsyncCompactor:
    """Takes the settings of `Compactor`, and has its methods as coroutines."""

    sync: Compactor
    """The same conversations and store, for blocking code."""

    __init__ = _wrapping(Compactor)

    @property
    def recall_tool(self) -> Json:
        return self.sync.recall_tool

    async def prepare(self, body: Json, options: Options | None = None) -> Prepared:
        return await self._drive(self.sync.preparing(body, options))

    async def observe(self, prepared: Prepared, response: Any) -> None:
        self.sync.observe(prepared, response)

    async def recover(self, prepared: Prepared, error: object) -> Prepared:
        return await self._drive(self.sync.recovering(prepared, error))

    async def search(self, prepared: Prepared, query: str, limit: int = 10) -> list[Hit]:
        return await asyncio.to_thread(self.sync.search, prepared, query, limit)

    async def recall(self, address: str, offset: int = 0, limit: int | None = None) -> str:
        return await asyncio.to_thread(self.sync.recall, address, offset, limit)

    async def answer_recall(self, prepared: Prepared, arguments: str | Json) -> str:
        return await asyncio.to_thread(self.sync.answer_recall, prepared, arguments)

    async def forget(self, prepared: Prepared) -> None:
        await asyncio.to_thread(self.sync.forget, prepared)

    async def close(self) -> None:
        await asyncio.to_thread(self.sync.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        await self.close()

    async def _drive(self, stepping: Stepping) -> Prepared:
        if self.sync.summarizer is not None:  # An async callable may be tied to the caller's loop.
            self.sync.summarizer.loop = asyncio.get_running_loop()
        want = await asyncio.to_thread(advance, stepping, None)
        while isinstance(want, SummaryRequest):
            try:
                answer: str | SummaryError = await self.sync.require_summarizer().asummarize(want)
            except SummaryError as error:
                answer = error
            want = await asyncio.to_thread(advance, stepping, answer)
        return want
