"""How much room a request has. Tail and summary budgets are each policy's own."""

from dataclasses import dataclass

from backfold.core.errors import SettingsError
from backfold.core.limits import MAX_PAGE_CHARS

LARGE_IMAGE_SIDE = 2_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Budgets:
    window: int
    """The model's limit, for input and reply together."""
    reserve: int
    """Room for the reply."""
    limit: int
    """The most that the whole request may take."""
    budget: int | None = None
    """The size past which the user wants a cut, to save money."""
    max_chars: int = 2**62
    """The provider's limit on the size of a body."""
    max_media: int = 2**62
    max_media_if_large: int = 2**62
    """The limit on images once one has a side over `LARGE_IMAGE_SIDE` pixels."""

    @property
    def trigger(self) -> int:
        return min(self.limit, self.budget or self.limit)

    @property
    def page_chars(self) -> int:
        """Of one recall: about an eighth of the room at most, or reading it would force a cut."""
        return min(MAX_PAGE_CHARS, self.trigger // 2)

    @property
    def working_window(self) -> int:
        """The window that a policy with its own trigger should assume, so as to honour `budget`."""
        return min(self.window, self.trigger + self.reserve)


def default_reserve(window: int, max_output: int | None) -> int:
    """Clients ask for replies as large as the window itself, so their wish is capped."""
    return min(max_output, window // 4) if max_output else min(window // 8, 16_000)


def check_sizes(window: int | None, reserve: int | None, budget: int | None) -> None:
    for name, value, least in (
        ("window", window, 1),
        ("reserve", reserve, 0),
        ("budget", budget, 1),
    ):
        if value is not None and (type(value) is not int or value < least):
            raise SettingsError(f"`{name}` is {value!r}. Give a number of tokens, {least} or more.")
    if window is not None and reserve is not None and reserve >= window:
        raise SettingsError(
            f"A reserve of {reserve:,} leaves nothing of a {window:,}-token window. Lower it."
        )
