"""A session as a file holds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from backfold.core.checkpoint import Checkpoint
from backfold.core.messages import Json
from backfold.core.tokens import Usage


@dataclass(frozen=True, slots=True)
class Transcript:
    """Positions count history messages, so the leading system text has none."""

    name: str
    format: str
    """The wire format of `body`."""
    body: Json = field(repr=False)
    """A request that holds the whole main branch, as if it had never been compacted."""
    agent: str = ""
    """The program that wrote the file; empty for a plain request."""
    cuts: tuple[Checkpoint, ...] = field(default=(), repr=False)
    """The agent's own compactions, oldest first. They are placed by `length`, not by `head`."""
    usage: Mapping[int, Usage] = field(default_factory=dict, repr=False)
    """What the provider reported, by the position of the reply."""
    failed: frozenset[int] = frozenset()
    """Results that the agent flagged as errors. Chat Completions has no field for that."""
    unsent: frozenset[int] = frozenset()
    """Messages that the agent stores and leaves out of every request, such as aborted replies."""
    window: int | None = None
    """The model's limit, if the file states it."""
    notes: tuple[str, ...] = ()
    """What a reader should know about how the file was read."""
