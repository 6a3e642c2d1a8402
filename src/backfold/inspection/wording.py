"""The words that the terminal and the page share."""

from collections import Counter
from collections.abc import Sequence

from backfold.inspection.stages import OUTCOMES
from backfold.inspection.timeline import Cut, Step, Timeline
from backfold.inspection.tracing import Loss


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headline(timeline: Timeline) -> str:
    agent = timeline.transcript.agent
    how = f"As {agent} ran it" if agent else "As recorded"
    how = f"Replayed under {timeline.policy}" if timeline.policy else how
    counts = zip(
        map(len, (timeline.history, timeline.steps, timeline.cuts)),
        ("message", "step", "cut"),
        strict=True,
    )
    return f"{how}: {', '.join(counted(*each) for each in counts)}."


def step_size(step: Step) -> str:
    total = step.sizes.total()
    if step.reported is None:
        return f"about {total:,} tokens"
    estimate = f" (the parts are estimated at {total:,})" * (total != step.reported.input)
    return f"{step.reported.input:,} tokens by the provider's count{estimate}"


def cut_effect(cut: Cut) -> str:
    counts = Counter(fate.outcome for fate in cut.stage.changes.values())
    changed = [f"{counts[outcome]:,} {outcome}" for outcome in OUTCOMES[1:] if counts[outcome]]
    return f"{cut.before:,} → {cut.after:,} tokens; {', '.join(changed) or 'no message left'}."


def cut_trigger(cut: Cut) -> str:
    made = cut.checkpoint
    count = f" Its count was {made.tokens_before:,}." * (0 < made.tokens_before != cut.before)
    objection = f" Note: {made.objection}." if made.objection else ""
    return f"Trigger in {made.policy}: {made.reason}.{count}{objection}"


def cut_losses(lost: Sequence[Loss]) -> str:
    if not lost:
        return "Nothing that it dropped was needed by a later call."
    kinds = Counter(loss.kind for loss in lost)
    regained = sum(loss.regained for loss in lost)
    what = " and ".join(counted(kinds[kind], kind) for kind in sorted(kinds))
    return (
        f"Dropped and needed later: {what} "
        f"({len(lost) - regained:,} missing at the time, {regained:,} seen again first)."
    )
