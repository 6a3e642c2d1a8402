"""The contract between the engine and a policy.

A policy looks at a `Situation` and answers with a `Plan`, or with `None` to leave the request
alone. It does no I/O. One that needs a summary is a generator: it yields a `SummaryRequest` and
is sent the text, or has a `SummaryError` thrown in.
"""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias

from backfold.core.budgets import Budgets
from backfold.core.checkpoint import Checkpoint
from backfold.core.history import History
from backfold.core.messages import Json
from backfold.core.rows import Row
from backfold.core.tokens import Anchor, Meter
from backfold.core.view import View
from backfold.core.wire import Frame

Cause: TypeAlias = Literal["auto", "manual", "overflow", "rescue"]
"""`auto`: an ordinary step, for the policy's own trigger to judge. `manual`: the user asked.
`overflow`: the provider refused the last request. `rescue`: the gate turned another plan down."""


@dataclass(frozen=True, slots=True)
class Pins:
    """What the caller wants kept word for word."""

    texts: tuple[str, ...] = ()
    tools: frozenset[str] = frozenset()
    """Tools whose results are instructions, such as a loaded skill."""


@dataclass(frozen=True, slots=True)
class Narrative:
    """A summary that was written ahead of a cut."""

    text: str
    length: int
    """It tells of the first `length` history messages."""
    head: str
    """The id of the last of those."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Situation:
    history: History
    checkpoint: Checkpoint | None
    """The one in force. Its `policy` is `fold` if the gate stepped in last time."""
    view: View
    frame: Frame
    budgets: Budgets
    meter: Meter
    tokens: int
    """The size of the whole request as it stands, with a margin for what is estimated."""
    anchor: Anchor | None = None
    """The usage last reported since the checkpoint was made."""
    model: str = ""
    max_output: int | None = None
    """The request's own limit on the reply."""
    cause: Cause = "auto"
    focus: str = ""
    """What the user asked a manual compaction to concentrate on."""
    pins: Pins = Pins()
    recall_tool: str | None = None
    """The name under which the request offers recall. If `None`, never mention the tool."""
    narrative: Narrative | None = None

    @property
    def rows(self) -> list[Row]:
        return self.view.rows

    @property
    def fits(self) -> bool:
        return self.tokens <= self.budgets.limit and not self.view.load.too_heavy(self.budgets)


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    reason: str
    """Which trigger fired, counting what."""
    rows: list[Row] | None = None
    """The view from now on, up to the newest message. `None` keeps the checkpoint in force."""
    once: list[Row] | None = None
    """What to send in its place, for this request only."""
    state: Json = field(default_factory=dict)
    """Comes back as `situation.checkpoint.state`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SummaryRequest:
    """A prompt in three pieces, so that a driver can split a transcript that is too long."""

    system: str = ""
    before: str = ""
    transcript: str
    after: str = ""
    max_output: int | None = None
    window: int = 0
    """The agent's own window, for a summariser that states none. The engine fills it in."""

    @property
    def messages(self) -> list[Json]:
        user = {"role": "user", "content": self.before + self.transcript + self.after}
        return [{"role": "system", "content": self.system}, user] if self.system else [user]


Planning: TypeAlias = Generator[SummaryRequest, str, Plan | None]


class Policy(Protocol):
    """A frozen dataclass, as a rule: its fields are its settings, part of a checkpoint's key."""

    @property
    def name(self) -> str: ...

    @property
    def needs_summarizer(self) -> bool: ...

    def plan(self, situation: Situation) -> Plan | Planning | None: ...
