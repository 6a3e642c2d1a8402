"""The proxy's behaviour inside the client's own process, as transports for httpx2."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from contextlib import suppress
from types import coroutine
from typing import Any, TypeAlias

import httpx2

from backfold.proxy.exchange import Exchange
from backfold.proxy.link import (
    PROBE_BYTES,
    PROBE_SECONDS,
    Headers,
    Incoming,
    Link,
    Reply,
    T,
    passed_on,
)
from backfold.proxy.routes import Route, route_of
from backfold.proxy.service import Service, Tally

_Output: TypeAlias = tuple[int, Headers, bytes | None] | bytes
"""What an exchange hands its client: first the response, then any chunks of its stream."""


class _Base:
    _service: Service

    @property
    def tally(self) -> Tally:
        """Requests, cuts, recalls and tokens so far."""
        return self._service.tally

    def _exchange(self, request: httpx2.Request, route: Route, link: Link) -> Exchange:
        headers = passed_on(request.headers.multi_items())
        incoming = Incoming(str(request.url), headers, request.content, self._service.owner)
        return Exchange(self._service, link, incoming, route)


class Transport(_Base, httpx2.BaseTransport):
    """For `httpx2.Client(transport=...)`. Takes the settings of `Compactor` but `format`.

    recall: whether to offer the model the recall tool, and answer its calls.
    inner: the transport that sends the requests.
    """

    def __init__(
        self,
        window: int | None = None,
        *,
        inner: httpx2.BaseTransport | None = None,
        **settings: Any,
    ) -> None:
        self._service = Service(window, **settings)
        self._inner = inner or httpx2.HTTPTransport()

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        if (route := route_of(request.method, str(request.url))) is None:
            return self._inner.handle_request(request)
        request.read()
        running = self._exchange(request, route, _BlockingLink(self._inner, request)).run()
        status, headers, body = running.send(None)
        if body is None:
            return httpx2.Response(status, headers=headers, stream=_BlockingStream(running))
        running.close()
        return httpx2.Response(status, headers=headers, content=body)

    def close(self) -> None:
        self._inner.close()
        self._service.close()


class AsyncTransport(_Base, httpx2.AsyncBaseTransport):
    """`Transport` for `httpx2.AsyncClient`, on asyncio."""

    def __init__(
        self,
        window: int | None = None,
        *,
        inner: httpx2.AsyncBaseTransport | None = None,
        **settings: Any,
    ) -> None:
        self._service = Service(window, **settings)
        self._inner = inner or httpx2.AsyncHTTPTransport()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if (route := route_of(request.method, str(request.url))) is None:
            return await self._inner.handle_async_request(request)
        await request.aread()
        link = _AsyncLink(self._inner, request)
        stream = _AsyncStream(link.outputs, self._exchange(request, route, link))
        try:
            status, headers, body = await stream.next()
        except BaseException:
            await stream.aclose()
            raise
        if body is None:
            return httpx2.Response(status, headers=headers, stream=stream)
        await stream.task
        return httpx2.Response(status, headers=headers, content=body)

    async def aclose(self) -> None:
        await self._inner.aclose()
        await asyncio.to_thread(self._service.close)


class _Link(ABC):
    """The part that is the same with and without `await`."""

    def __init__(self, request: httpx2.Request) -> None:
        self._request = request

    async def post(self, url: str, headers: Headers, body: bytes) -> Reply:
        extensions = self._request.extensions
        return await self._send(
            httpx2.Request("POST", url, headers=headers, content=body, extensions=extensions)
        )

    async def probe(self, url: str, headers: Headers) -> bytes:
        extensions = {"timeout": httpx2.Timeout(PROBE_SECONDS).as_dict()}
        page = bytearray()
        with suppress(httpx2.HTTPError):
            reply = await self._send(
                httpx2.Request("GET", url, headers=headers, extensions=extensions)
            )
            try:
                while reply.status == 200 and len(page) < PROBE_BYTES:
                    if not (chunk := await reply.read()):
                        return bytes(page)
                    page += chunk
            finally:
                await reply.close()
        return b""

    async def respond(self, status: int, headers: Headers, body: bytes | None) -> None:
        await self._hand_over((status, headers, body))

    async def write(self, chunk: bytes) -> None:
        await self._hand_over(chunk)

    @abstractmethod
    async def _send(self, request: httpx2.Request) -> Reply: ...

    @abstractmethod
    async def _hand_over(self, output: _Output) -> None: ...


class _BlockingLink(_Link):
    """The exchange is suspended only to hand something over, and the reader resumes it."""

    def __init__(self, inner: httpx2.BaseTransport, request: httpx2.Request) -> None:
        super().__init__(request)
        self._inner = inner

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    async def _send(self, request: httpx2.Request) -> Reply:
        response = self._inner.handle_request(request)
        chunks = response.iter_bytes()

        async def read() -> bytes:
            return next(chunks, b"")

        async def close() -> None:
            response.close()

        return Reply(response.status_code, _headers(response), read, close)

    async def _hand_over(self, output: _Output) -> None:
        await _suspend(output)


class _BlockingStream(httpx2.SyncByteStream):
    def __init__(self, running: Coroutine[Any, None, None]) -> None:
        self._running = running

    def __iter__(self) -> Iterator[bytes]:
        with suppress(StopIteration):
            while True:
                yield self._running.send(None)

    def close(self) -> None:
        self._running.close()


class _AsyncLink(_Link):
    def __init__(self, inner: httpx2.AsyncBaseTransport, request: httpx2.Request) -> None:
        super().__init__(request)
        self._inner = inner
        self.outputs: asyncio.Queue[_Output | Exception | None] = asyncio.Queue(1)

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.to_thread(work)

    async def _send(self, request: httpx2.Request) -> Reply:
        response = await self._inner.handle_async_request(request)
        chunks = response.aiter_bytes()

        async def read() -> bytes:
            return await anext(chunks, b"")

        return Reply(response.status_code, _headers(response), read, response.aclose)

    async def _hand_over(self, output: _Output) -> None:
        await self.outputs.put(output)


class _AsyncStream(httpx2.AsyncByteStream):
    def __init__(
        self, outputs: asyncio.Queue[_Output | Exception | None], exchange: Exchange
    ) -> None:
        self._outputs = outputs
        self.task = asyncio.create_task(self._run(exchange))

    async def next(self) -> Any:
        output = await self._outputs.get()
        if isinstance(output, Exception):
            raise output
        return output

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := await self.next():
            yield chunk

    async def aclose(self) -> None:
        self.task.cancel()
        await asyncio.wait([self.task])

    async def _run(self, exchange: Exchange) -> None:
        try:
            await exchange.run()
        except Exception as error:
            await self._outputs.put(error)
        else:
            await self._outputs.put(None)


@coroutine
def _suspend(output: _Output) -> Generator[_Output, None, None]:
    yield output


def _headers(response: httpx2.Response) -> Headers:
    return passed_on(response.headers.multi_items(), "content-encoding")
