"""Which requests Backfold takes part in, and where on the upstream each belongs."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias
from urllib.parse import unquote, urlsplit

from backfold.core.errors import SettingsError

Purpose: TypeAlias = Literal["reply", "count", "compact"]
"""`compact`: the client asks the provider to compact, and the history must fit for that too."""

_GEMINI = r"/models/(?P<model>[^/:]{1,200})(?::|%3[Aa])"
_ENDINGS: tuple[tuple[str, str, Purpose], ...] = (
    (r"/chat/completions", "chat", "reply"),
    (r"/responses", "responses", "reply"),
    (r"/messages", "anthropic", "reply"),
    (rf"{_GEMINI}(?:g|streamG)enerateContent", "gemini", "reply"),
    (r"/chat/completions/input_tokens", "chat", "count"),
    (r"/responses/input_tokens", "responses", "count"),
    (r"/messages/count_tokens", "anthropic", "count"),
    (rf"{_GEMINI}countTokens", "gemini", "count"),
    (r"/responses/compact", "responses", "compact"),
)
_ROUTES = [(re.compile(f"{ending}/?$"), format, purpose) for ending, format, purpose in _ENDINGS]
_STORED_OBJECT = re.compile(r"/(?:threads|conversations)/[^/]+$")
VERSION = re.compile(r"/v\d\w*$")
_FIRST_VERSION = re.compile(r"/v\d\w*(?=/|$)")


@dataclass(frozen=True, slots=True)
class Route:
    format: str
    purpose: Purpose
    base: str
    """The URL up to the endpoint's own name."""
    model: str = ""
    """In the format that names it in the URL."""


def route_of(method: str, url: str) -> Route | None:
    """`None` for a request that only passes through."""
    address = url.partition("?")[0]
    for ending, format, purpose in _ROUTES if method == "POST" else ():
        if match := ending.search(address):
            base, model = address[: match.start()], unquote(match.groupdict().get("model", ""))
            return None if _STORED_OBJECT.search(base) else Route(format, purpose, base, model)
    return None


def checked_upstream(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or "@" in parts.netloc or parts.query or parts.fragment:
        raise SettingsError(
            "The upstream must be a base URL such as https://api.openai.com/v1 or "
            "http://localhost:8080, with no key or query in it. Keys come from the client."
        )
    return parts.geturl().rstrip("/")


def upstream_url(upstream: str, target: str) -> str:
    """The URL for a client's path and query. Either side may hold the `/v1`, or both."""
    theirs = _FIRST_VERSION.match(target.partition("?")[0])
    path = urlsplit(upstream).path
    if theirs is None:
        return upstream + target
    if VERSION.search(path) and theirs[0] != "/v1":
        return VERSION.sub("", upstream) + target
    if VERSION.search(path) or (path.endswith("/openai") and _FIRST_VERSION.search(path)):
        return upstream + target[theirs.end() :]
    return upstream + target
