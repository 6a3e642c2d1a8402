"""What an exchange needs from the outside. A blocking link's coroutines simply never suspend."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, TypeAlias, TypeVar

from backfold.core.errors import BackfoldError

T = TypeVar("T")
Headers: TypeAlias = list[tuple[str, str]]

PROBE_SECONDS = 3.0
PROBE_BYTES = 16 * 2**20

_THIS_HOP = (
    *("connection", "content-length", "expect", "host", "keep-alive", "te", "trailer", "upgrade"),
    *("proxy-authenticate", "proxy-authorization", "proxy-connection", "transfer-encoding"),
)


class UpstreamError(BackfoldError):
    """The upstream gave no reply that can be passed on."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Incoming:
    """A client's request, already addressed to the upstream."""

    url: str
    headers: Headers
    body: bytes
    owner: str


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Headers
    read: Callable[[], Awaitable[bytes]]
    """What has arrived, decompressed; empty at the end."""
    close: Callable[[], Awaitable[None]]


class Link(Protocol):
    async def post(self, url: str, headers: Headers, body: bytes) -> Reply: ...

    async def probe(self, url: str, headers: Headers) -> bytes:
        """A small page that comes quickly and with status 200; otherwise nothing."""

    async def offload(self, work: Callable[[], T]) -> T:
        """Do work that may wait for the store or a summariser, without holding others up."""

    async def respond(self, status: int, headers: Headers, body: bytes | None) -> None:
        """Answer the client. With no `body`, calls of `write` follow."""

    async def write(self, chunk: bytes) -> None: ...


def passed_on(headers: Iterable[tuple[str, str]], *dropped: str) -> Headers:
    """The headers that are meant for the other end, less those in `dropped` (lower case)."""
    pairs = list(headers)
    unwanted = {
        *_THIS_HOP,
        *dropped,
        *header(pairs, "connection").lower().replace(",", " ").split(),
    }
    return [(name, value) for name, value in pairs if name.lower() not in unwanted]


def header(headers: Headers, name: str) -> str:
    return next((value for key, value in headers if key.lower() == name), "")
