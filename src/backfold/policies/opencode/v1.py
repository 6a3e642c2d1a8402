"""Clear old results if asked to; when recorded usage is too high, summarise the head and go on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

from backfold.core.messages import Media, Result
from backfold.core.policy import Plan, Planning, Situation
from backfold.core.rows import Row, note
from backfold.policies import javascript, ported
from backfold.policies.opencode import steps
from backfold.policies.opencode.steps import estimate

SYSTEM = (
    "You summarise coding sessions. Reply with the structured summary alone, "
    "in the language of the conversation."
)
RECAP = "Recap our work up to this point."
CONTINUE = "Carry on if there is more to do. If you are unsure how, stop and ask."
MEDIA_REMOVED = (
    "The last request was too large for the model, and attachments may have been removed."
)
CLEARED = "[Old tool result content cleared]"
MARKER = "asks for the summary"

MAX_OUTPUT = 32_000
MAX_RESERVED = 20_000
TAIL_TOKENS = (2_000, 15_000)
PROTECTED_TURNS = 2


@dataclass(frozen=True, kw_only=True)
class OpenCodeV1:
    name: ClassVar[str] = "opencode-v1"
    needs_summarizer: ClassVar[bool] = True

    auto: bool = True
    input_limit: int | None = None
    """For a model whose input has a limit of its own, below the window."""
    reserved: int | None = None
    """Taken off `input_limit`. Without one it does nothing, as in OpenCode."""
    preserve_recent_tokens: int | None = None
    tail_turns: int | None = None
    prune: bool = False
    prune_protect_tokens: int = 40_000
    prune_minimum_tokens: int = 20_000
    protected_tools: frozenset[str] = frozenset({"skill"})
    autocontinue: Callable[[Situation], bool] | None = field(default=None, compare=False)
    """Return `False` to leave out the message that tells the model to go on after a cut."""

    def __post_init__(self) -> None:
        ported.check_counts(self)

    def plan(self, situation: Situation) -> Plan | Planning | None:
        if ported.just_cut(situation):
            return None
        rows = self.pruned(situation)
        if reason := self.trigger(situation, rows):
            return self._compact(situation, rows, reason)
        if rows is situation.rows:
            return None
        return ported.cut(situation, rows, "old results were pruned", **ported.state_of(situation))

    def usable(self, situation: Situation) -> int:
        window, output = situation.budgets.working_window, _max_output(situation)
        if self.input_limit is None:
            return max(0, window - output)
        reserved = min(MAX_RESERVED, output) if self.reserved is None else self.reserved
        return max(0, min(window, self.input_limit) - reserved)

    def tail_budget(self, situation: Situation) -> int:
        if self.preserve_recent_tokens is not None:
            return self.preserve_recent_tokens
        return min(max(self.usable(situation) // 4, TAIL_TOKENS[0]), TAIL_TOKENS[1])

    def trigger(self, situation: Situation, rows: list[Row]) -> str:
        """It goes by what the last reply reported, and not by the request about to be sent."""
        if situation.cause == "manual" or not self.auto:
            return ported.ASKED if situation.cause == "manual" else ""
        if situation.cause == "overflow":
            return ported.REFUSED
        usage, usable = ported.reported(situation), self.usable(situation)
        if usage and usage[0] >= usable:
            return f"{usage[0]:,} reported tokens reached the usable {usable:,}"
        if not usage and situation.tokens > (situation.budgets.budget or situation.tokens):
            return "the request is over the budget, and no usage was reported"
        fits = situation.fits if rows is situation.rows else ported.would_fit(situation, rows)
        return "" if fits else ported.TOO_LARGE

    def pruned(self, situation: Situation) -> list[Row]:
        """Only between runs, so as a new prompt arrives. The view's own list if nothing goes."""
        rows = situation.rows
        if not self.prune or rows[-1].message.role != "user":
            return rows
        total, savings = 0, {}
        for result in self._prunable(situation):
            total += (size := estimate(javascript.length(result.text)))
            if total > self.prune_protect_tokens:
                savings[id(result)] = size
        if sum(savings.values()) <= self.prune_minimum_tokens:
            return rows
        edits = (
            {n: CLEARED for n, p in enumerate(r.message.parts) if id(p) in savings} for r in rows
        )
        return [row.edited(e, "pruned") if e else row for row, e in zip(rows, edits, strict=True)]

    def _prunable(self, situation: Situation) -> Iterator[Result]:
        """Newest first, from behind the newest turns back to the last summary or pruning."""
        protected = self.protected_tools | situation.pins.tools
        turns, summarized_at = 0, ported.state_of(situation).get("summarized_at", 0)
        for step in reversed(ported.grouped(situation.rows[:-1])):
            if step[-1].index is not None and step[-1].index < summarized_at:
                if turns >= PROTECTED_TURNS:
                    return
                turns, summarized_at = turns + 1, 0  # Asking for the summary was a turn.
            turns += ported.is_prompt(step[0])
            for call, result in reversed(ported.answers(step)) if turns >= PROTECTED_TURNS else ():
                if result and not result.error and call.name not in protected:
                    if result.text == CLEARED:
                        return
                    yield result

    def tail_start(self, candidates: Sequence[list[Row]], budget: int) -> int:
        """Whole turns within the budget, then the end of one more. The length means no tail."""
        chars = [steps.request_chars(step) for step in candidates]
        turns = [n for n, step in enumerate(candidates) if ported.is_prompt(step[0])]
        start = len(candidates)
        for turn in turns[::-1][: self.tail_turns]:
            if (size := estimate(1 + sum(chars[turn:start]))) > budget:
                used = 1
                while budget and start > turn + 1:
                    if estimate(used := used + chars[start - 1]) > budget:
                        break
                    start -= 1
                break
            start, budget = turn, budget - size
        return start or len(candidates)

    def _compact(self, situation: Situation, rows: list[Row], reason: str) -> Planning:
        rest = [row for row in rows if row.reason != MARKER and not ported.is_summary(row)]
        candidates = ported.grouped(rest)
        turns = [n for n, step in enumerate(candidates) if ported.is_prompt(step[0])]
        ending = self._continuation(situation)
        if situation.cause == "overflow" and len(turns) > 1:
            ending = _replay(ported.flat(candidates[turns[-1] :]))
            candidates = candidates[: turns[-1]]
        start = self.tail_start(candidates, self.tail_budget(situation))
        texts = [steps.serialized(step) for step in candidates[:start]]
        previous = ported.previous_summary(situation)
        request = steps.summary_request(texts, previous, _max_output(situation), situation)
        summary = (yield replace(request, system=SYSTEM)).strip()
        lead = [note(RECAP, MARKER), note(summary, ported.SUMMARY, "assistant")]
        rows = lead + ported.flat(candidates[start:]) + ending
        return ported.cut(situation, rows, reason, summarized_at=len(situation.history))

    def _continuation(self, situation: Situation) -> list[Row]:
        if situation.cause == "manual" or (self.autocontinue and not self.autocontinue(situation)):
            return []
        text = f"{MEDIA_REMOVED}\n\n{CONTINUE}" if situation.cause == "overflow" else CONTINUE
        return [note(text, "continuation")]


def _replay(turn: list[Row]) -> list[Row]:
    """The refused turn without its attachments, ending on the user's request."""
    prompt, parts = turn[0], enumerate(turn[0].message.parts)
    if edits := {n: steps.attached(part) for n, part in parts if isinstance(part, Media)}:
        prompt = prompt.edited(edits, "replayed without attachments")
    again = [note(prompt.message.text, "replay")] if turn[1:] and prompt.message.text else []
    return [prompt, *turn[1:], *again]


def _max_output(situation: Situation) -> int:
    return min(situation.budgets.reserve, MAX_OUTPUT) or MAX_OUTPUT
