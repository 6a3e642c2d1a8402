"""Who may use the proxy, and whose archive a request belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import blake2b
from ipaddress import ip_address
from urllib.parse import urlsplit

from backfold.compactor import LOCAL_OWNER
from backfold.core.errors import BackfoldError, SettingsError
from backfold.core.messages import to_bytes

MAX_OWNER_CHARS = 200
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


class RefusedError(BackfoldError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True, kw_only=True)
class Guard:
    host: str = "127.0.0.1"
    """Where the proxy listens."""
    names: frozenset[str] = frozenset()
    """Further names by which clients know it."""
    owner_by_key: bool = False
    owner_header: str | None = None

    def __post_init__(self) -> None:
        if self.owner_by_key and self.owner_header:
            raise SettingsError("Give --owner-by-key or --owner-header, not both.")
        if not (is_loopback(self.host) or self.owner_by_key or self.owner_header):
            raise SettingsError(
                f"Others can reach {self.host or 'every interface'}, and must not share one "
                "archive. Say how to tell them apart: --owner-by-key, or --owner-header NAME."
            )

    def admit(self, headers: Mapping[str, str]) -> None:
        """Keep web pages out: one could reach a local port directly, or by rebinding its name."""
        name = _host_name(headers.get("host", ""))
        public = not is_loopback(self.host) and (_is_address(name) or name == self.host.lower())
        if not (is_loopback(name) or name in self.names or public):
            raise RefusedError(403, "That Host is not this proxy's. Name it with --allow-host.")
        origin, site = headers.get("origin"), headers.get("sec-fetch-site", "none")
        foreign = origin is not None and origin.partition("://")[2] != headers["host"]
        if foreign or site not in ("none", "same-origin"):
            raise RefusedError(403, "Requests from web pages are refused. Call it from a program.")

    def owner(self, headers: Mapping[str, str], query: Mapping[str, str]) -> str:
        """`headers` joins the values of a repeated name, so that none can pose as another."""
        if self.owner_header:
            name = headers.get(self.owner_header.lower(), "").strip()
            if not (0 < len(name) <= MAX_OWNER_CHARS and name.isprintable()):
                raise RefusedError(401, f"Send the owner's name in one {self.owner_header} header.")
            return f"user:{name}"
        if self.owner_by_key:
            given = [query.get("key", ""), *(headers.get(name, "") for name in _KEY_HEADERS)]
            keys = sorted({key.removeprefix("Bearer").strip() for key in given} - {""})
            if not keys:
                raise RefusedError(401, "This proxy tells owners apart by key. Send an API key.")
            return f"key:{blake2b(to_bytes(repr(keys)), digest_size=16).hexdigest()}"
        return LOCAL_OWNER


def is_loopback(host: str) -> bool:
    return ip_address(host).is_loopback if _is_address(host) else host.lower() == "localhost"


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _host_name(authority: str) -> str:
    try:
        return "" if "@" in authority else urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""
