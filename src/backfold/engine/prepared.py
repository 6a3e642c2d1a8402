"""What a step hands back."""

from collections import Counter
from dataclasses import dataclass, field

from backfold.core.checkpoint import Checkpoint
from backfold.core.fates import Fate, fates
from backfold.core.messages import Json
from backfold.core.policy import Cause, Pins, Situation
from backfold.core.view import View
from backfold.wire.base import Request


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """What may vary from one step to the next."""

    owner: str
    window: int | None = None
    """In place of the compactor's own."""
    cause: Cause = "auto"
    focus: str = ""
    pins: Pins = Pins()
    offer_recall: bool = False
    """Add the recall tool to the request, from the first cut on."""
    dry_run: bool = False
    """Store nothing. The addresses in such a request do not resolve."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """The inside of a step, for Backfold's own tools."""

    source: Request
    options: Options
    before: Situation
    view: View
    """What was sent."""
    checkpoint: Checkpoint | None
    """The one in force afterwards."""
    weight: int
    recoveries: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Prepared:
    request: Json = field(repr=False)
    """What to send. If nothing had to change, this is the very body that was passed in."""
    tokens: int = 0
    """Its likeliest size."""
    changed: bool = False
    """It differs from the body that was passed in."""
    compacted: bool = False
    """This very step made a cut."""
    objection: str = ""
    """Why the gate turned down the policy's plan at this step, if it did."""
    step: Step | None = field(default=None, repr=False)
    """`None` if the server holds the history, so that the request was passed on unread."""

    def fates(self) -> list[Fate]:
        """What became of each message after the leading system text, with its address."""
        return fates(self.step.before.history, self.step.view.rows) if self.step else []

    def explain(self) -> str:
        """A few lines on what was done and why. They hold no text from the conversation."""
        if self.step is None:
            return "Passed on untouched: the server holds part of this conversation."
        situation, checkpoint = self.step.before, self.step.checkpoint
        history, budgets = situation.history, situation.budgets
        room = f"limit {budgets.limit:,} of a {budgets.window:,}-token window"
        lines = [f"Untouched: about {self.tokens:,} tokens in {len(history):,} messages ({room})."]
        if self.changed:
            whole = situation.frame.weight * situation.meter.scale
            whole += sum(map(situation.meter.message, history))
            counts = Counter(fate.outcome for fate in self.fates())
            lines = [
                f"Before: about {round(whole):,} tokens in {len(history):,} messages.",
                f"After:  about {self.tokens:,} tokens ({room}).",
                f"Kept {counts['kept']:,} messages, shortened {counts['shortened']:,}, "
                f"archived {counts['archived']:,}.",
            ]
        if checkpoint is not None:
            when = "now" if self.compacted else f"at message {checkpoint.length:,}"
            lines.append(f"Cut by {checkpoint.policy} {when}: {checkpoint.reason}.")
        if objection := self.objection or (checkpoint and checkpoint.objection):
            lines.append(f"Note: {objection}.")
        return "\n".join(lines)
