"""`none`: an agent with no condenser."""

from dataclasses import dataclass
from typing import ClassVar

from backfold.core.policy import Situation


@dataclass(frozen=True)
class Passive:
    """Measures and changes nothing. The gate does not apply, so a request may not fit."""

    name: ClassVar[str] = "none"
    needs_summarizer: ClassVar[bool] = False

    def plan(self, situation: Situation) -> None:
        return None
