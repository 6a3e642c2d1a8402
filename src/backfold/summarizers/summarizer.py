"""One summary, with all that guards it: masking, a deadline, retries and a pause.

asyncio is imported where it is used, so that a program with no summariser does not load it.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from backfold.core.errors import SettingsError, SummaryError
from backfold.core.messages import Json
from backfold.core.models import known_window
from backfold.core.overflow import classify_error
from backfold.core.policy import SummaryRequest
from backfold.core.quoting import well_formed
from backfold.core.secrets import masked
from backfold.core.tokens import estimate
from backfold.summarizers.endpoint import KEY_VARIABLE, Endpoint
from backfold.summarizers.replies import summary_in
from backfold.summarizers.splitting import DEFAULT_OUTPUT, within
from backfold.wire.base import attribute

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Future

SummarizerLike: TypeAlias = Callable[[list[Json]], object] | Endpoint

FAILURES_BEFORE_PAUSE = 3
FIRST_WAIT_SECONDS = 0.25
MAX_WAIT_SECONDS = 20.0
MAX_SHRINKS = 3
UNKNOWN_WINDOW = 128_000


class _TooLargeError(SummaryError):
    def __init__(self, window: int) -> None:
        super().__init__("the summariser refused the request as too large")
        self.window = window


class Summarizer:
    """A callable or an endpoint, with its limits. Safe to share between threads and tasks.

    source: an `Endpoint`, or a sync or async callable from chat messages to text, to a `Reply`
        or to the provider's whole response.
    window: the summarising model's limit. By default its known one, or else the agent's.
    deadline: seconds for one summary, all its requests and retries included.
    retries: further tries of a request after a failure that may pass.
    pause: seconds for which it is left alone after three failed summaries in a row.
    mask: whether credentials are masked in what it is sent.
    """

    def __init__(
        self,
        source: SummarizerLike,
        *,
        window: int | None = None,
        deadline: float = 180.0,
        retries: int = 2,
        pause: float = 60.0,
        mask: bool = True,
    ) -> None:
        if not (callable(source) or isinstance(source, Endpoint)):
            raise SettingsError(
                f"A {type(source).__name__} is no summariser. Give a function from chat messages "
                "to text, or an Endpoint(url, model)."
            )
        if deadline <= 0 or retries < 0 or pause < 0 or (window is not None and window < 1):
            raise SettingsError(
                "Give the summariser a window and a deadline above 0, "
                "and retries and a pause of 0 or more."
            )
        self.source, self.deadline, self.retries = source, deadline, retries
        self.pause, self.mask = pause, mask
        self.window = window or (
            known_window(source.model) if isinstance(source, Endpoint) else None
        )
        self.loop: AbstractEventLoop | None = None
        """The program's own loop, on which an async callable runs even for a blocking caller."""
        self._failures, self._paused_until = 0, 0.0
        self._running: set[Future[str]] = set()
        self._starting = threading.Lock()

    def summarize(self, request: SummaryRequest) -> str:
        """The whole summary, or a `SummaryError`. May be called from any thread."""
        from asyncio import run_coroutine_threadsafe
        from concurrent.futures import CancelledError

        from backfold.summarizers.loops import loop_to_wait_on

        with self._starting:
            future = run_coroutine_threadsafe(self.asummarize(request), loop_to_wait_on(self.loop))
            self._running.add(future)
        try:
            return future.result(self.deadline + 1)  # The loop itself may stall or stop.
        except (CancelledError, TimeoutError):
            raise SummaryError("it was cancelled") from None
        finally:
            future.cancel()
            self._running.discard(future)

    async def asummarize(self, request: SummaryRequest) -> str:
        """`summarize` on the running loop. Cancelling it cancels the request."""
        import asyncio

        if time.monotonic() < self._paused_until:
            raise SummaryError(f"the summariser is paused after {self._failures} failures in a row")
        try:
            async with asyncio.timeout(self.deadline):
                summary = await self._fitted(self._presentable(request))
        except (SummaryError, TimeoutError) as error:
            self._failures += 1
            if self._failures >= FAILURES_BEFORE_PAUSE:
                self._paused_until = time.monotonic() + self.pause
            if isinstance(error, SummaryError):
                raise
            raise SummaryError(f"no reply came within {self.deadline:g} seconds") from None
        self._failures = 0
        return summary

    def close(self) -> None:
        """Cancel the summaries that threads are waiting for."""
        with self._starting:  # One may have begun before it was noted.
            running = self._running.copy()
        for future in running:
            future.cancel()

    def _presentable(self, request: SummaryRequest) -> SummaryRequest:
        texts = map(well_formed, (request.before, request.transcript, request.after))
        before, transcript, after = map(masked, texts) if self.mask else texts
        return replace(request, before=before, transcript=transcript, after=after)

    async def _fitted(self, request: SummaryRequest) -> str:
        window = self.window or request.window or UNKNOWN_WINDOW
        for _ in range(MAX_SHRINKS):
            try:
                return await within(window, request, self._ask)
            except _TooLargeError as error:
                window = min(error.window, window * 4 // 5)
        return await within(window, request, self._ask)

    async def _ask(self, request: SummaryRequest) -> str:
        import asyncio

        from backfold.summarizers.loops import call

        source, output, tries = self.source, request.max_output or DEFAULT_OUTPUT, 0
        while True:
            try:
                if isinstance(source, Endpoint):
                    return summary_in(await source.complete(request.messages, output))
                return summary_in(await call(source, request.messages))
            except SummaryError:
                raise
            except Exception as error:
                if (refusal := classify_error(error)).kind in ("overflow", "too_large"):
                    size = sum(estimate(message["content"]) for message in request.messages)
                    raise _TooLargeError(refusal.limit or size * 4 // 5) from error
                wait = _wait_after(error, tries)
                if wait is None or tries == self.retries:
                    raise SummaryError(_described(error)) from error
            tries += 1
            await asyncio.sleep(wait)


def as_summarizer(source: SummarizerLike | Summarizer) -> Summarizer:
    return source if isinstance(source, Summarizer) else Summarizer(source)


def _of_response(error: Exception, name: str) -> Any:
    return attribute(error, name) or attribute(error, "response", name)


def _wait_after(error: Exception, tries: int) -> float | None:
    """Seconds until another try; `None` if one would be of no use."""
    status = _of_response(error, "status_code")
    passing = isinstance(status, int) and (status in (408, 409, 429) or status >= 500)
    if not (passing or isinstance(error, ConnectionError | TimeoutError)):
        return None
    asked = str((_of_response(error, "headers") or {}).get("retry-after", ""))
    if asked.isdecimal():
        return float(asked) if float(asked) <= MAX_WAIT_SECONDS else None
    return min(FIRST_WAIT_SECONDS * 4.0**tries, MAX_WAIT_SECONDS)


def _described(error: Exception) -> str:
    """Never the error's own text, which may quote the conversation or a key."""
    status = _of_response(error, "status_code")
    if status in (401, 403):
        return f"the summariser answered HTTP {status}; check its key ({KEY_VARIABLE})"
    if isinstance(status, int):
        advice = "; check its URL and model" if 300 <= status <= 404 else ""
        return f"the summariser answered HTTP {status}{advice}"
    if isinstance(error, ConnectionError):
        return "the connection to the summariser failed"
    return f"the summariser raised {type(error).__name__}"
