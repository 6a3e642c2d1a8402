"""What the core needs to know about a wire format, and about a request besides its history."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from backfold.core.mend import Grammar
from backfold.core.messages import Json, Message
from backfold.core.rows import Row

ReasoningRule: TypeAlias = Literal["free", "bound", "leading"]
"""`bound`: a signature covers all that precedes it, so a cut invalidates the blocks it keeps.
`leading`: the turn in progress must open with its signed block."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Frame:
    """The part of a request that Backfold measures and never changes."""

    system: tuple[Message, ...] = ()
    tools: tuple[Json, ...] = ()
    tool_names: frozenset[str] = frozenset()
    system_weight: int = 0
    tools_weight: int = 0
    chars: int = 0
    digest: int = 0
    """Equal for equal system text and tools, within one process."""

    @property
    def weight(self) -> int:
        return self.system_weight + self.tools_weight


class Lowering(Protocol):
    """One request's wire format, as far as the gate uses it."""

    @property
    def grammar(self) -> Grammar: ...

    @property
    def reasoning_rule(self) -> ReasoningRule: ...

    def faults(self, rows: Sequence[Row]) -> list[str]:
        """Why the provider would refuse the request made of these mended rows."""
