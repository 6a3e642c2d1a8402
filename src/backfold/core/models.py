"""What we assume about a model until its provider tells us better."""

import re
from functools import lru_cache

from backfold.core.wire import ReasoningRule

# Where a family has several sizes, or a cap on input below its window, the smaller is given.
_WINDOWS = (
    (r"claude", 200_000),
    (r"gemini-(?!1\.0|pro\b)(?!.*(?:image|tts|audio))", 1_048_576),
    (r"gpt-5.*(?:chat|spark)", 128_000),
    (r"gpt-[56]", 272_000),
    (r"gpt-4\.1", 1_047_576),
    (r"gpt-4o|gpt-4-turbo|o1-mini|deepseek-(?:chat|reasoner)", 128_000),
    (r"(?:^|/)o[134]\b", 200_000),
)
_CLAUDE_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")


@lru_cache(maxsize=256)
def known_window(model: str) -> int | None:
    name = model[:200].lower()
    return next((window for pattern, window in _WINDOWS if re.search(pattern, name)), None)


@lru_cache(maxsize=256)
def _claude_version(model: str) -> tuple[int, int] | None:
    """An unfamiliar Claude is taken to be new."""
    if match := _CLAUDE_VERSION.search(model.lower()):
        return int(match[1]), int(match[2] or 0)
    return (99, 0) if "claude" in model.lower() else None


def first_scale(model: str) -> float:
    """Tokens for each estimated one, before any usage is reported."""
    version = _claude_version(model)
    return 1.0 if version is None else 1.15 if version < (4, 7) else 1.45


def reasoning_rule(model: str, *, manual_thinking: bool) -> ReasoningRule:
    """How a cut affects signed reasoning. If this guesses wrong, `recover` mends it."""
    version = _claude_version(model)
    if version is not None and version >= (5, 1) and not (manual_thinking and version[0] == 99):
        return "bound"
    return "leading" if manual_thinking else "free"
