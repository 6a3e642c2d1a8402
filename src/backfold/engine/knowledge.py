"""What providers have told us: each model's true scale and limit, and requests' true sizes."""

import threading
import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from backfold.core import models
from backfold.core.budgets import Budgets, default_reserve
from backfold.core.errors import SettingsError
from backfold.core.history import History
from backfold.core.overflow import Refusal
from backfold.core.tokens import Anchor, Counter, Meter, Usage, estimate
from backfold.wire.base import Request, Wire

MAX_MODELS = 1_000
MAX_ANCHORS = 10_000
ANCHOR_REACH = 300
"""How many messages back an anchor is looked for."""
MIN_WEIGHT_TO_CALIBRATE = 500
"""Below this, the provider's own framing outweighs the text."""
PLAUSIBLE_SCALES = (0.45, 4.0)
GUESS_SECONDS = 3_600
"""A refusal without numbers may have had a passing cause, such as a busy local server."""

V = TypeVar("V")


class Recent(Generic[V]):
    """A mapping that forgets its least recently written entry when it is full."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: OrderedDict[Hashable, V] = OrderedDict()
        self._lock = threading.Lock()
        self.get = self._entries.get

    def put(self, key: Hashable, value: V) -> None:
        with self._lock:
            self._entries[key] = value
            self._entries.move_to_end(key)
            if len(self._entries) > self._size:
                self._entries.popitem(last=False)


@dataclass(frozen=True, slots=True)
class Guess:
    tokens: int | None
    chars: int | None
    expires: float


class Knowledge:
    def __init__(self, count: Counter) -> None:
        self._count = count
        self._scales: Recent[float] = Recent(MAX_MODELS)
        self._windows: Recent[Refusal] = Recent(MAX_MODELS)
        self._guesses: Recent[Guess] = Recent(MAX_MODELS)
        self._anchors: Recent[tuple[Hashable, Anchor]] = Recent(MAX_ANCHORS)

    def meter(self, model: str) -> Meter:
        first = models.first_scale(model) if self._count is estimate else 1.0
        return Meter(self._count, self._scales.get(model, first))

    def anchor(self, history: History, since: int, context: Hashable) -> Anchor | None:
        """The newest reported size of a prefix of `history`, sent under the same `context`."""
        messages = history.chain.messages
        for index in range(len(history) - 1, max(since - 2, len(history) - ANCHOR_REACH, -1), -1):
            if (found := self._anchors.get(messages[index].id)) and found[0] == context:
                return found[1]
        return None

    def observe(
        self, model: str, history: History, context: Hashable, weight: int, usage: Usage
    ) -> bool:
        """Learn from a reported size. `False` means it is too small to be the whole request."""
        scale = usage.input / max(1, weight)
        telling = weight >= MIN_WEIGHT_TO_CALIBRATE
        if telling and scale < PLAUSIBLE_SCALES[0]:
            return False
        self._anchors.put(history.head, (context, Anchor(usage, weight, len(history))))
        if telling:
            self._scales.put(model, min(scale, PLAUSIBLE_SCALES[1]))
        return True

    def learn_limit(self, model: str, refusal: Refusal) -> None:
        self._windows.put(model, refusal)

    def guess_limit(
        self, model: str, *, tokens: int | None = None, chars: int | None = None
    ) -> None:
        self._guesses.put(model, Guess(tokens, chars, time.monotonic() + GUESS_SECONDS))

    def budgets(
        self,
        wire: Wire,
        request: Request,
        window: int | None,
        reserve: int | None,
        budget: int | None,
        frame_chars: int,
    ) -> Budgets:
        learnt = self._windows.get(request.model)
        windows = [window or models.known_window(request.model), learnt and learnt.limit]
        window = min((size for size in windows if size), default=None)
        if window is None:
            raise SettingsError(
                f"The window of {request.model or 'a request with no model'!r} is not known. "
                "Set `window` to the model's limit in tokens."
            )
        if reserve is None or reserve >= window:
            reserve = default_reserve(window, request.max_output)
        limit, chars = window - reserve, wire.max_chars
        if learnt and learnt.limit and learnt.output:
            # This server adds the whole reply to the input.
            limit = min(limit, learnt.limit - (request.max_output or learnt.output))
        if (guess := self._guesses.get(request.model)) and guess.expires > time.monotonic():
            limit, chars = min(limit, guess.tokens or limit), min(chars, guess.chars or chars)
        return Budgets(
            window=window,
            reserve=reserve,
            limit=limit,
            budget=budget,
            max_chars=chars - frame_chars,
            max_media=wire.max_media,
            max_media_if_large=wire.max_media_if_large,
        )
