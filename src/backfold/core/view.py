"""The working view, with the totals that the gate checks at every step."""

from collections.abc import Sequence
from dataclasses import dataclass

from backfold.core.budgets import LARGE_IMAGE_SIDE, Budgets
from backfold.core.mend import Grammar, Mended, mend
from backfold.core.messages import Media
from backfold.core.rows import Row
from backfold.core.tokens import Counter, weigh


@dataclass(frozen=True, slots=True)
class Load:
    """What some rows take up."""

    weight: int = 0
    chars: int = 0
    media: tuple[Media, ...] = ()

    def plus(self, rows: Sequence[Row], count: Counter) -> "Load":
        weight, chars, media = self.weight, self.chars, self.media
        for row in rows:
            weight += weigh(row.message, count)
            chars += row.message.chars
            media += row.message.media
        return Load(weight, chars, media)

    def too_heavy(self, budgets: Budgets) -> bool:
        """Whether it passes a limit that is not about tokens."""
        most = budgets.max_media
        if len(self.media) > budgets.max_media_if_large and any(
            media.longest_side > LARGE_IMAGE_SIDE for media in self.media
        ):
            most = budgets.max_media_if_large
        return self.chars > budgets.max_chars or len(self.media) > most


@dataclass(frozen=True, slots=True)
class View:
    rows: list[Row]
    """As the policy planned them."""
    mended: Mended | None
    """`None` while the request is the caller's own, which goes out even if it is malformed."""
    load: Load
    settled_load: Load = Load()

    @property
    def sent(self) -> list[Row]:
        """As the provider receives them."""
        return self.mended.rows if self.mended else self.rows

    @classmethod
    def empty(cls, *, changed: bool) -> "View":
        return cls([], Mended([], []) if changed else None, Load())

    def extended(self, new: list[Row], grammar: Grammar, count: Counter) -> "View":
        """This view with rows appended, at a cost that follows what is new."""
        rows = self.rows + new
        if self.mended is None:
            return View(rows, None, self.load.plus(new, count))
        mended = mend(rows, grammar, self.mended)
        newly_settled = mended.rows[self.mended.settled_out : mended.settled_out]
        settled = self.settled_load.plus(newly_settled, count)
        return View(rows, mended, settled.plus(mended.rows[mended.settled_out :], count), settled)
