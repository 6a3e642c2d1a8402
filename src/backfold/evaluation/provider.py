"""The provider's side of a run: it counts each request, checks it and bills it.

It sees nothing but the requests, so it judges Backfold and an outside compactor alike.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import compress, count
from operator import ne

from backfold.core.errors import SettingsError, needs_extra
from backfold.core.history import snapshot
from backfold.core.messages import Json, Media, Message
from backfold.core.needs import readable
from backfold.core.tokens import Counter, estimate
from backfold.evaluation.chat_form import CHAT

MESSAGE_TOKENS = 4
MEDIA_TOKENS = 1_000
_PIECE_CHARS = 200_000
"""tiktoken gives up on a longer run of one character."""


@cache
def counter_named(name: str) -> Counter:
    """`estimate`, or one of tiktoken's encodings. Each policy meets the same texts again."""
    return lru_cache(maxsize=2**16)(estimate if name == "estimate" else _tiktoken(name))


def _tiktoken(name: str) -> Counter:
    try:
        import tiktoken

        encode = tiktoken.get_encoding(name).encode_ordinary
    except ImportError:
        raise SettingsError(needs_extra("An exact count", "tiktoken")) from None
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"tiktoken could not load {name!r} ({type(error).__name__}). Check the name and the "
            "network, set TIKTOKEN_CACHE_DIR, or leave out --tokenizer."
        ) from None
    return lambda text: sum(
        len(encode(text[at : at + _PIECE_CHARS])) for at in range(0, len(text), _PIECE_CHARS)
    )


def size(message: Message, tokens: Counter) -> int:
    texts = (part.text for part in message.parts if not isinstance(part, Media))
    return MESSAGE_TOKENS + MEDIA_TOKENS * len(message.media) + sum(map(tokens, texts))


def tools_size(tools: Sequence[Json], tokens: Counter) -> int:
    return tokens(json.dumps(tools)) if tools else 0


@dataclass(frozen=True, slots=True)
class Receipt:
    tokens: int
    cached: int
    """The tools, and the leading messages that the request before it also had."""
    valid: bool
    rewritten: bool
    """It does not extend the request before it."""
    added: str
    """The text that it adds to that request; all its text if it was rewritten."""


@dataclass(frozen=True, slots=True)
class _Received:
    """One message, with the totals of the request up to it."""

    content: tuple[str, str]
    tokens: int
    waiting: tuple[str, ...] | None
    """The calls that await a result; `None` once the pairing is broken."""


class Provider:
    """For one conversation. A request costs it what is new, besides one comparison."""

    def __init__(self, tools: Sequence[Json], tokens: Counter) -> None:
        self._tokens = tokens
        self._start = _Received(("", ""), tools_size(tools, tokens), ())
        self._copies: list[Json] = []
        self._received = [self._start]
        self.text = ""
        """All that the model can read in the last request."""

    def count(self, items: Sequence[Json]) -> int:
        """The size of a request, which is not taken as sent."""
        return self._read(items)[1][-1].tokens

    def receive(self, items: Sequence[Json]) -> Receipt:
        same, received = self._read(items)
        before = self._received
        shared = same + 1
        while shared < min(len(before), len(received)):
            if before[shared].content != received[shared].content:
                break
            shared += 1
        self._copies[same:] = map(snapshot, items[same:])
        self._received = received
        rewritten = shared < len(before)
        added = "".join(f"\n{m.content[1]}" for m in received[1 if rewritten else shared :])
        self.text = added if rewritten else self.text + added
        last = received[-1]
        valid = bool(items) and last.waiting == ()
        return Receipt(last.tokens, received[shared - 1].tokens, valid, rewritten, added)

    def _read(self, items: Sequence[Json]) -> tuple[int, list[_Received]]:
        differences = compress(count(), map(ne, items, self._copies))
        same = next(differences, min(len(items), len(self._copies)))
        received = self._received[: same + 1]
        for item in items[same:]:
            message, last = CHAT.read(snapshot(item)), received[-1]
            tokens = last.tokens + size(message, self._tokens)
            content = (message.role, readable(message))
            received.append(_Received(content, tokens, still_waiting(last.waiting, message)))
        return same, received


def still_waiting(waiting: tuple[str, ...] | None, message: Message) -> tuple[str, ...] | None:
    """The pairing rule: each call has one result, before anything else is said."""
    if waiting is None:
        return None
    if not message.results:
        return None if waiting else tuple(call.id for call in message.calls)
    if (answered := message.results[0].call_id) not in waiting:
        return None
    at = waiting.index(answered)
    return waiting[:at] + waiting[at + 1 :]
