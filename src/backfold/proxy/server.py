"""The proxy on the network, with aiohttp on both sides."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import asdict
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from aiohttp.http import HttpProcessingError
from yarl import URL

from backfold import __version__
from backfold.core.errors import SettingsError
from backfold.core.limits import MAX_BODY_BYTES
from backfold.proxy.codec import encode
from backfold.proxy.dialects import DIALECTS
from backfold.proxy.exchange import Exchange
from backfold.proxy.guard import Guard, RefusedError, is_loopback
from backfold.proxy.link import (
    PROBE_BYTES,
    PROBE_SECONDS,
    Headers,
    Incoming,
    Reply,
    T,
    UpstreamError,
    passed_on,
)
from backfold.proxy.routes import checked_upstream, route_of, upstream_url
from backfold.proxy.service import Service

log = logging.getLogger("backfold")

HEALTH_PATH = "/backfold/health"
SILENCE_SECONDS = 3_600.0
CONNECT_SECONDS = 30.0
STOP_SECONDS = 5.0
MAX_THREADS = 64
"""Steps in progress at once. One that waits for a summary holds its thread."""
_DECODED = ("gzip", "deflate", "br", "zstd")


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another with --port."
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Proxy:
    """silence: the seconds that the upstream may go without sending a byte."""

    def __init__(
        self, service: Service, upstream: str, guard: Guard, silence: float = SILENCE_SECONDS
    ) -> None:
        self.service, self.upstream, self._guard = service, checked_upstream(upstream), guard
        self._timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=silence)

    @asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        self.threads = ThreadPoolExecutor(MAX_THREADS)
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),  # One client's cookies must not reach another.
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            timeout=self._timeout,
            proxy=_network_proxy(self.upstream),
        )
        # aiohttp's own logs would quote request lines and headers, which hold keys.
        quiet = logging.Logger("aiohttp", logging.CRITICAL)
        server = web.Server(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            logger=quiet,
            max_field_size=2**16,
        )
        runner = web.ServerRunner(server, shutdown_timeout=STOP_SECONDS)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, backlog=1_024).start()
            yield
        finally:
            await runner.cleanup()
            await self.session.close()
            self.threads.shutdown(wait=False, cancel_futures=True)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        url = upstream_url(self.upstream, request.rel_url.raw_path_qs)
        route, link = route_of(request.method, url), _Link(self, request)
        named = {name.lower(): "\n".join(request.headers.getall(name)) for name in request.headers}
        # aiohttp has decompressed the body, so that limits apply to its true size.
        decoded = ["content-encoding"] * (named.get("content-encoding", "").lower() in _DECODED)
        headers = passed_on(request.headers.items(), *decoded)
        try:
            self._admit(request, named)
            if request.path == HEALTH_PATH:
                tally = asdict(self.service.tally)
                return web.json_response({"status": "ok", "version": __version__, **tally})
            if named.get("expect", "").lower() == "100-continue" and request.transport:
                request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            if route is None:
                await link.pass_through(url, headers, sized=not decoded)
            else:
                owner = self._guard.owner(named, request.query)
                incoming = Incoming(url, headers, await _body(request), owner)
                await Exchange(self.service, link, incoming, route).run()
        except ConnectionError:  # The client has gone.
            pass
        except Exception as error:
            format = (
                route.format if route else "anthropic" if "anthropic-version" in named else "chat"
            )
            await self._fail(link, format, error)
        return link.response or web.Response(status=499)

    def _admit(self, request: web.BaseRequest, named: dict[str, str]) -> None:
        self._guard.admit(named)
        if "websocket" in named.get("upgrade", "").lower():
            raise RefusedError(426, "WebSockets are not supported. Use HTTP.")
        if not request.path.startswith("/") or ".." in request.path.replace("\\", "/").split("/"):
            raise RefusedError(400, "That path leads out of the upstream's URL. Correct it.")

    async def _fail(self, link: "_Link", format: str, error: Exception) -> None:
        if isinstance(error, RefusedError | UpstreamError):
            status, message = error.status, str(error)
        else:
            self.service.count_fault(error, "A request failed")
            status, message = 500, "A fault in the proxy. Its log has the place; please report it."
        if link.response is None:
            body = encode(DIALECTS[format]().error(status, f"Backfold: {message}"))
            await link.respond(status, [("content-type", "application/json")], body)
        elif link.request.transport:  # The client must not take the part for the whole.
            link.request.transport.close()


class _Link:
    def __init__(self, proxy: Proxy, request: web.BaseRequest) -> None:
        self._proxy, self.request = proxy, request
        self.response: web.StreamResponse | None = None

    async def post(self, url: str, headers: Headers, body: bytes) -> Reply:
        return await self._send(url, headers, body, decode=True)

    async def pass_through(self, url: str, headers: Headers, *, sized: bool) -> None:
        request = self.request
        headers = _sized(headers, request) if sized else headers
        body = request.content.iter_any() if request.body_exists else None
        reply = await self._send(url, headers, body, decode=False)
        try:
            await self.respond(reply.status, reply.headers, None)
            while chunk := await reply.read():
                await self.write(chunk)
        finally:
            await reply.close()

    async def probe(self, url: str, headers: Headers) -> bytes:
        page = bytearray()
        with suppress(aiohttp.ClientError, TimeoutError):
            async with (
                asyncio.timeout(PROBE_SECONDS),
                self._proxy.session.get(
                    URL(url, encoded=True), headers=headers, allow_redirects=False
                ) as response,
            ):
                while response.status == 200 and len(page) < PROBE_BYTES:
                    if not (chunk := await response.content.readany()):
                        return bytes(page)
                    page += chunk
        return b""

    async def offload(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._proxy.threads, work)

    async def respond(self, status: int, headers: Headers, body: bytes | None) -> None:
        if body is None:
            self.response = web.StreamResponse(status=status, headers=headers)
            await self.response.prepare(self.request)
        else:
            self.response = web.Response(status=status, headers=headers, body=body)

    async def write(self, chunk: bytes) -> None:
        assert self.response is not None
        await self.response.write(chunk)

    async def _send(self, url: str, headers: Headers, body: object, *, decode: bool) -> Reply:
        with self._blaming_upstream():
            response = await self._proxy.session.request(
                self.request.method,
                URL(url, encoded=True),
                headers=headers,
                data=body,
                allow_redirects=False,
                auto_decompress=decode,
            )

        async def read() -> bytes:
            with self._blaming_upstream():
                return await response.content.readany()

        async def close() -> None:
            response.release()  # This drops the connection if the reply is unfinished.

        headers = passed_on(response.headers.items(), *["content-encoding"] * decode)
        return Reply(response.status, headers if decode else _sized(headers, response), read, close)

    @contextmanager
    def _blaming_upstream(self) -> Iterator[None]:
        """aiohttp's messages may hold the URL with its key, so only the kind of error is told."""
        try:
            yield
        except (aiohttp.ClientError, HttpProcessingError, TimeoutError) as error:
            silent = isinstance(error, TimeoutError)
            problem = "went silent" if silent else f"failed ({type(error).__name__})"
            message = f"The connection to {self._proxy.upstream} {problem}. Check it and try again."
            log.warning(message)
            raise UpstreamError(message, 504 if silent else 502) from None


async def _body(request: web.BaseRequest) -> bytes:
    chunks, size = list[bytes](), 0
    try:
        while max(size, request.content_length or 0) <= MAX_BODY_BYTES:
            if not (chunk := await request.content.readany()):
                return b"".join(chunks)
            chunks.append(chunk)
            size += len(chunk)
    except (web.RequestPayloadError, HttpProcessingError):
        raise RefusedError(400, "The body does not match its Content-Encoding. Fix it.") from None
    raise RefusedError(413, f"The request is over {MAX_BODY_BYTES >> 20} MiB. Start a new session.")


def _sized(headers: Headers, message: web.BaseRequest | aiohttp.ClientResponse) -> Headers:
    length = message.content_length
    return headers if length is None else [*headers, ("content-length", str(length))]


def _network_proxy(upstream: str) -> str | None:
    """The HTTP proxy that the client itself would have gone through."""
    parts = urlsplit(upstream)
    direct = is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc)
    return None if direct else getproxies().get(parts.scheme)
