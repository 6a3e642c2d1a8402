"""Each model's window: what the server says, else the table, less what it is seen to drop.

Overflow errors correct it further, inside the engine.
"""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import quote

from backfold.core.messages import Json
from backfold.core.models import known_window
from backfold.core.tokens import SEALED_CHARS_PER_TOKEN, Usage
from backfold.engine.knowledge import GUESS_SECONDS, MAX_MODELS, PLAUSIBLE_SCALES, Recent
from backfold.engine.prepared import Prepared
from backfold.proxy.codec import decode_object
from backfold.proxy.link import Incoming, Link, passed_on
from backfold.proxy.routes import VERSION, Route
from backfold.wire.base import count_at

log = logging.getLogger("backfold")

UNKNOWN = 100_000_000
"""Stands in until an overflow gives the true size."""
ASK_AGAIN_SECONDS = 600
SMALLEST = 1_000
"""A reported size below this is more likely a server that cannot count than a window."""

_SIZES = (
    ("default_generation_settings", "n_ctx"),  # llama.cpp
    ("meta", "n_ctx"),
    ("max_model_len",),  # vLLM, SGLang
    ("loaded_context_length",),  # LM Studio
    ("max_input_tokens",),  # Anthropic
    ("inputTokenLimit",),  # Gemini
    ("context_length",),  # OpenRouter, Ollama
    ("context_window",),  # Groq
)


@dataclass(frozen=True, slots=True)
class _Known:
    stated: int | None = None
    ask_at: float = 0.0
    seen: int = UNKNOWN
    """Past this size the server dropped part of a request."""
    seen_until: float = 0.0
    miscounts: bool = False


class Windows:
    def __init__(self, given: int | None) -> None:
        self._given = given
        self._known: Recent[_Known] = Recent(MAX_MODELS)

    async def of(self, link: Link, incoming: Incoming, route: Route, model: str) -> int:
        before, now = self._known.get((route.base, model)), time.monotonic()
        known = before or _Known()
        if self._given is None and now >= known.ask_at:
            stated = await _ask(link, incoming, route, model) or known.stated
            # Ollama tells only once a first request has loaded the model.
            wait = ASK_AGAIN_SECONDS if before or stated or known_window(model) else 0
            if before is None or stated != known.stated:
                _announce(model, stated)
            known = replace(known, stated=stated, ask_at=now + wait)
            self._known.put((route.base, model), known)
        window = self._given or known.stated or known_window(model) or UNKNOWN
        return min(window, known.seen) if now < known.seen_until else window

    def notice_truncation(self, route: Route, prepared: Prepared, usage: Usage) -> bool:
        """Whether the server must have dropped part of the request. If so, send it less."""
        assert prepared.step is not None
        model = prepared.step.source.model
        known = self._known.get((route.base, model)) or _Known()
        if known.stated or known.miscounts:
            return False
        must_have_fitted = prepared.tokens <= known.seen < UNKNOWN
        if must_have_fitted and usage.input < PLAUSIBLE_SCALES[0] * prepared.step.weight:
            # So the server leaves something out of its counts, such as what it had cached.
            self._known.put((route.base, model), replace(known, seen=UNKNOWN, miscounts=True))
            return False
        size = _truncated_at(prepared, usage)
        if size is None:
            return False
        log.warning(
            f"The server counted {usage.input:,} tokens of about {prepared.tokens:,} for "
            f"{model[:100]!r}, so it seems to truncate silently. Taking {size:,} as the window. "
            "Raise the server's context size, or state it with --window."
        )
        seen = replace(known, seen=size, seen_until=time.monotonic() + GUESS_SECONDS)
        self._known.put((route.base, model), seen)
        return True

    def acquit(self, route: Route, model: str) -> bool:
        """Drop a window that was only inferred. Returns whether there was one."""
        known = self._known.get((route.base, model)) or _Known()
        self._known.put((route.base, model), replace(known, seen_until=0.0))
        return time.monotonic() < known.seen_until


def _announce(model: str, stated: int | None) -> None:
    if window := stated or known_window(model):
        source = "the server" if stated else "the built-in table"
        log.info(f"The window of {model[:100]!r} is {window:,} tokens, by {source}.")
    else:
        log.warning(
            f"The window of {model[:100]!r} is not known, so the first overflow will set it. "
            "Give --window if this server truncates instead."
        )


async def _ask(link: Link, incoming: Incoming, route: Route, model: str) -> int | None:
    headers = passed_on(incoming.headers, "content-type", "accept", "accept-encoding")
    keys = [pair for pair in incoming.url.partition("?")[2].split("&") if pair.startswith("key=")]
    for url in _pages(route, model):
        page = decode_object(await link.probe("?".join([url, *keys[:1]]), headers)) or {}
        if size := _size_in(page, model):
            return size
    return None


def _pages(route: Route, model: str) -> Iterator[str]:
    hosted = route.base.startswith("https:") and known_window(model)
    by_name = route.format in ("anthropic", "gemini")
    if by_name:
        yield f"{route.base}/models/{quote(model[:200], safe='', errors='replace')}"
    if not (hosted and by_name):
        yield f"{route.base}/models"
    if not hosted:
        root = route.base if route.base.count("/") < 3 else VERSION.sub("", route.base)
        yield from (root + path for path in ("/props", "/api/ps", "/api/v0/models"))


def _size_in(page: Json, model: str) -> int | None:
    entries = [page]
    for listed in (page.get("data"), page.get("models")):
        for entry in listed if isinstance(listed, list) else ():
            name = isinstance(entry, dict) and (entry.get("id") or entry.get("name"))
            entries += [entry] if name in (model, f"{model}:latest") else []
    return next(
        filter(None, (count_at(entry, *path) for entry in entries for path in _SIZES)), None
    )


def _truncated_at(prepared: Prepared, usage: Usage) -> int | None:
    """The most that the server is seen to take, if it reported too little to have read it all."""
    step = prepared.step
    assert step is not None
    anchor = None if prepared.compacted else step.before.anchor
    if anchor is None:
        least = PLAUSIBLE_SCALES[0] * step.weight
    elif usage.input < anchor.usage.input / 2:  # A truncated request stays near the window.
        return None
    else:
        growth = prepared.tokens - anchor.usage.input
        least = prepared.tokens - max(300, 0.75 * abs(growth))
    if not SMALLEST <= usage.input < least:
        return None
    # Servers may rightly leave out old reasoning, and price images lower than we do.
    optional = sum(media.tokens for media in step.view.load.media)
    for block in (block for row in step.view.sent for block in row.message.reasoning):
        optional += max(len(block.text) // 2, 2 * block.sealed_chars // SEALED_CHARS_PER_TOKEN)
    if usage.input + optional >= least:
        return None
    return max(usage.input, anchor.usage.input if anchor else 0)
