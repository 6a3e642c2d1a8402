"""A model behind a URL that speaks Chat Completions or Anthropic's Messages."""

import json
import os
from dataclasses import KW_ONLY, dataclass, field
from urllib.parse import urlsplit

from backfold.core.errors import SettingsError, SummaryError
from backfold.core.messages import Json

KEY_VARIABLE = "BACKFOLD_SUMMARIZER_KEY"
MAX_REPLY_BYTES = 8 * 2**20
CONNECT_SECONDS = 10.0
PATHS = {"chat": "/chat/completions", "anthropic": "/messages"}

_OPENAI, _ANTHROPIC = "api.openai.com", "api.anthropic.com"
_OWN_KEYS = {_OPENAI: "OPENAI_API_KEY", _ANTHROPIC: "ANTHROPIC_API_KEY"}
"""A provider's usual variable is read only for that provider, so its key goes to nobody else."""


class StatusError(Exception):
    """The endpoint answered with an error. It has the fields of an HTTP response."""

    def __init__(self, status_code: int, text: str, headers: dict[str, str]) -> None:
        super().__init__(f"HTTP {status_code}")
        self.status_code, self.text, self.headers = status_code, text, headers


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str = field(repr=False)
    """The API's base, such as `http://localhost:8080/v1`."""
    model: str
    _: KW_ONLY
    format: str | None = None
    """`chat` or `anthropic`. By default `chat`, unless the URL is Anthropic's."""
    key: str | None = field(default=None, repr=False)
    """By default from the environment."""

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise SettingsError(
                "The summariser's URL is not one. Give an API's base, such as "
                "http://localhost:8080/v1."
            )
        if self.format not in (None, *PATHS):
            raise SettingsError(f"A summariser cannot speak {self.format}. Use chat or anthropic.")

    async def complete(self, messages: list[Json], max_output: int) -> object:
        """The response, parsed."""
        import httpx2

        url, headers, body = self._request(messages, max_output)
        timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS)  # The deadline bounds the rest.
        content = bytearray()
        try:
            async with (
                httpx2.AsyncClient(timeout=timeout) as client,
                client.stream("POST", url, headers=headers, json=body) as response,
            ):
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise SummaryError(f"the reply was over {MAX_REPLY_BYTES:,} bytes")
        except httpx2.TransportError as error:
            raise ConnectionError(type(error).__name__) from None
        if not response.is_success:
            text = content.decode(errors="replace")
            raise StatusError(response.status_code, text, dict(response.headers))
        try:
            reply = json.loads(content)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict) or not ("choices" in reply or "content" in reply):
            raise SummaryError("the reply was not a model's response; check the URL")
        return reply

    def _request(self, messages: list[Json], max_output: int) -> tuple[str, dict[str, str], Json]:
        parts = urlsplit(self.url)
        host, path = parts.hostname or "", parts.path.rstrip("/") or "/v1"
        theirs = host == _ANTHROPIC or path.endswith(PATHS["anthropic"])
        format = self.format or ("anthropic" if theirs else "chat")
        url = parts._replace(path=path.removesuffix(PATHS[format]) + PATHS[format]).geturl()
        own = _OWN_KEYS.get(host, KEY_VARIABLE) if parts.scheme == "https" else KEY_VARIABLE
        key = (self.key or os.environ.get(KEY_VARIABLE) or os.environ.get(own, "")).strip()
        body: Json = {"model": self.model, "messages": messages}
        if format == "chat":
            # OpenAI's newer models refuse the old name, and some other servers ignore the new.
            renamed = host == _OPENAI or host.endswith(".openai.azure.com")
            body["max_completion_tokens" if renamed else "max_tokens"] = max_output
            return url, {"authorization": f"Bearer {key}"} if key else {}, body
        if messages[0]["role"] == "system":
            body.update(system=messages[0]["content"], messages=messages[1:])
        headers = {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}
        return url, headers, {**body, "max_tokens": max_output}
