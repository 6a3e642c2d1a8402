"""One step: let the policy plan, let the gate judge, and fall back on `fold`."""

from collections.abc import Generator
from dataclasses import dataclass, replace

from backfold.core import gate
from backfold.core.errors import BudgetError, SummaryError
from backfold.core.gate import Draft
from backfold.core.policy import Plan, Planning, Policy, Situation, SummaryRequest
from backfold.core.wire import Lowering

SQUEEZES = (1.0, 0.8, 0.55, 0.3)
"""Shares of the room that the fallback is offered in turn, should its own measure prove off."""


@dataclass(frozen=True, slots=True)
class Decision:
    draft: Draft | None = None
    """`None`: send the view as it stands."""
    policy: str = ""
    objection: str = ""
    """Why the chosen policy's answer was not used."""


def decide(
    situation: Situation, policy: Policy, fallback: Policy, wire: Lowering
) -> Generator[SummaryRequest, str, Decision]:
    try:
        plan = yield from _planning(policy, situation)
    except SummaryError as error:
        objection = f"its summary failed: {error}"
    else:
        if plan is not None:
            draft = gate.draft(plan, situation, wire)
            objection = gate.objection(draft, situation, wire)
            if not objection:
                return Decision(draft, policy.name)
        elif situation.cause == "overflow" or not situation.fits:
            objection = "it left a request that does not fit"
        else:
            return Decision()
    blame = "" if policy is fallback else f"{policy.name} was turned down: {objection}"

    fixed = situation.meter.measure(situation.frame.weight)[1]
    for share in SQUEEZES:
        limit = fixed + int(share * (situation.budgets.limit - fixed))
        squeezed = replace(situation.budgets, limit=limit)
        plan = yield from _planning(fallback, replace(situation, budgets=squeezed, cause="rescue"))
        if plan is not None:
            draft = gate.draft(plan, situation, wire)
            if not (objection := gate.objection(draft, situation, wire)):
                return Decision(draft, fallback.name, blame)
        if situation.fits and situation.cause != "overflow":
            return Decision(objection=blame)
    raise BudgetError(_what_takes_the_space(situation, objection))


def _planning(policy: Policy, situation: Situation) -> Planning:
    answer = policy.plan(situation)
    if answer is None or isinstance(answer, Plan):
        return answer
    try:
        request = next(answer)
        while True:
            try:
                summary = yield replace(request, window=situation.budgets.window)
            except SummaryError as error:
                request = answer.throw(error)
            else:
                request = answer.send(summary)
    except StopIteration as stop:
        plan: Plan | None = stop.value
        return plan


def _what_takes_the_space(situation: Situation, objection: str) -> str:
    budgets, frame, meter = situation.budgets, situation.frame, situation.meter
    system, tools = meter.measure(frame.system_weight)[1], meter.measure(frame.tools_weight)[1]
    left = budgets.limit - system - tools
    problem = f"too few for the conversation ({objection})" if left > 0 else "none for messages"
    return (
        f"The request cannot fit: of a {budgets.window:,}-token window, the system text takes "
        f"about {system:,}, the tools {tools:,} and the reply {budgets.window - budgets.limit:,}, "
        f"leaving {f'{left:,}, ' if left > 0 else ''}{problem}. Use a larger window, "
        "a smaller reserve, or less system text and fewer tools."
    )
