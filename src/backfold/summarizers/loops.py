"""Bridges between blocking code and asyncio, so that a summariser's logic is written once.

The threads are daemons: a callable that hangs must not keep the process from ending.
"""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any

_STARTING = threading.Lock()


def loop_to_wait_on(preferred: asyncio.AbstractEventLoop | None) -> asyncio.AbstractEventLoop:
    """A running loop that is not this thread's own, which would deadlock."""
    try:
        own = asyncio.get_running_loop()
    except RuntimeError:
        own = None
    if preferred is not None and preferred.is_running() and preferred is not own:
        return preferred
    with _STARTING:
        return _background_loop(os.getpid())


@cache
def _background_loop(_process: int) -> asyncio.AbstractEventLoop:
    """One for good, as async clients are tied to the loop that first used them."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="backfold-summaries", daemon=True).start()
    return loop


async def call(function: Callable[[Any], object], argument: object) -> object:
    """The result of a sync or async function, without blocking the loop."""
    if inspect.iscoroutinefunction(function):
        return await function(argument)
    future: Future[object] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(argument))
            except StopIteration as error:  # An asyncio future cannot carry this one.
                future.set_exception(RuntimeError(error))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    result = await asyncio.wrap_future(future)
    return await result if inspect.isawaitable(result) else result
