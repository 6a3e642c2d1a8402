"""The gate: no plan reaches a provider unless its request is valid, fits and is smaller.

It also applies the provider rules that no policy should have to know.
"""

from dataclasses import dataclass, replace

from backfold.core.archive import address
from backfold.core.history import History
from backfold.core.mend import OPENING
from backfold.core.messages import Result, step_start
from backfold.core.policy import Plan, Situation
from backfold.core.rows import Row, essentials_only, kept, note
from backfold.core.view import View
from backfold.core.wire import Lowering


@dataclass(frozen=True, slots=True)
class Draft:
    """A plan, worked out as far as the request it would give."""

    plan: Plan
    lasting: View | None
    """The view to record, if the plan makes a checkpoint."""
    outgoing: View
    tokens: int
    safe_tokens: int


def draft(plan: Plan, situation: Situation, wire: Lowering) -> Draft:
    lasting = None if plan.rows is None else _view(plan.rows, situation, wire)
    outgoing = _view(plan.once, situation, wire) if plan.once is not None else lasting
    outgoing = outgoing or situation.view
    anchor = None if lasting else situation.anchor
    sizes = situation.meter.measure(situation.frame.weight + outgoing.load.weight, anchor)
    return Draft(plan, lasting, outgoing, *sizes)


def objection(draft: Draft, situation: Situation, wire: Lowering) -> str:
    """Why the draft may not be sent; empty if it may."""
    budgets, rows = situation.budgets, draft.outgoing.rows
    before, after = situation.view.load, draft.outgoing.load
    if not rows:
        return "it leaves no message"
    if any(r.index is None and not r.spliced and not r.message.text.strip() for r in rows):
        return "its summary is empty"
    if _parts_a_step(rows, situation):
        return "it parts a tool call from its result"
    if draft.safe_tokens > budgets.limit:
        return f"it takes about {draft.safe_tokens:,} tokens, and the limit is {budgets.limit:,}"
    if after.too_heavy(budgets):
        return "it passes the provider's limit on bytes or images"
    if (draft.lasting or situation.cause == "overflow") and not (
        after.weight < before.weight or (after.chars < before.chars and before.too_heavy(budgets))
    ):
        return "it is no smaller"
    if faults := wire.faults(draft.outgoing.sent):
        return f"the provider would refuse it: {faults[0]}"
    return ""


def _view(rows: list[Row], situation: Situation, wire: Lowering) -> View:
    rows = _with_essentials(rows, situation)
    if wire.reasoning_rule == "bound":
        rows = [row.without_reasoning() for row in rows]
    elif wire.reasoning_rule == "leading":
        rows = _with_leading_reasoning(rows, situation)
    return View.empty(changed=True).extended(rows, wire.grammar, situation.meter.count)


def _with_essentials(rows: list[Row], situation: Situation) -> list[Row]:
    """Put back tool definitions, and the provider's own newest compaction, which must lead."""
    shown = {row.index for row in rows}
    essential = [row for row in situation.rows if row.message.essential]
    tools = [r for r in essential if r.message.role == "system" and r.index not in shown]
    compactions = [r for r in essential if r.message.role != "system"]
    lead = [essentials_only(row) for row in compactions[-1:] if row.index not in shown]
    return lead + rows[:1] + [essentials_only(row) for row in tools] + rows[1:]


def _with_leading_reasoning(rows: list[Row], situation: Situation) -> list[Row]:
    """If the turn in progress lost its signed opening, put that step back without its output."""
    history = situation.history
    first = _turn_opener(rows)
    if first is None or (opener := rows[first]).message.reasoning:
        return rows
    if opener.stripped:
        restored = replace(opener, message=opener.source, original=None, edits={})
        restored = restored.edited(opener.edits, opener.reason) if opener.edits else restored
        return [*rows[:first], restored, *rows[first + 1 :]]
    if opener.index is None and not opener.spliced and first + 1 < len(rows):
        # A summary in the assistant's voice has no signature, so the turn must start after it.
        rows = [*rows[: first + 1], note(OPENING, "opening"), *rows[first + 1 :]]
        return _with_leading_reasoning(rows, situation)
    start = position = next((row.index for row in rows[first:] if row.index is not None), 0)
    while position and not (_opens_turn(history, position) or history[position].reasoning):
        position -= 1
    if not history[position].reasoning or position == start:
        return rows
    step = kept(history, step_start(history, position), position + 1)
    while (position := position + 1) < len(history) and history[position].role == "tool":
        message = history[position]
        stubs = {
            number: f"[Archived as {address(message, number)}.]"
            if isinstance(part, Result)
            else None
            for number, part in enumerate(message.parts)
        }
        step.append(Row(message, position).edited(stubs, "kept for its signed reasoning"))
    return rows[:first] + step + rows[first:]


def _turn_opener(rows: list[Row]) -> int | None:
    """The first reply of the turn in progress."""
    turn, role = 0, ""
    for number, row in enumerate(rows):
        # Text that follows results goes out in one turn with them, and so opens no new one.
        if row.message.parts and (role, row.message.role) != ("tool", "user"):
            role = row.message.role
            turn = number + 1 if role == "user" else turn
    return next((n for n in range(turn, len(rows)) if rows[n].message.role == "assistant"), None)


def _opens_turn(history: History, position: int) -> bool:
    return history[position].role == "user" and history[position - 1].role != "tool"


def _parts_a_step(rows: list[Row], situation: Situation) -> bool:
    """Mending would hide this behind a placeholder that tells the model a falsehood."""
    history = situation.history
    shown = {row.index for row in rows}
    if any(row.spliced for row in rows):  # Those may stand in for messages that hold calls.
        shown |= set(range(len(history))) - {row.index for row in situation.rows}
    for row in rows:
        if row.index is None or not (row.message.calls or row.message.results):
            continue
        before = history[row.index - 1] if row.index and row.index - 1 not in shown else None
        if row.message.results and before and (before.calls or before.results):
            return True
        following = row.index + 1
        if following < len(history) and following not in shown and history[following].results:
            return True
    return False
