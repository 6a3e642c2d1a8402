"""The words that the terminal and the page share. Credentials in a transcript are masked."""

from collections import Counter
from collections.abc import Sequence

from backfold.core.messages import Call, Media, Message, Part, strings, to_json
from backfold.core.quoting import one_line
from backfold.core.secrets import masked
from backfold.inspection.stages import OUTCOMES
from backfold.inspection.timeline import Cut, Step, Timeline
from backfold.inspection.tracing import Loss

PREVIEW_CHARS = 160
MASK_REACH = 2_000
"""How much of a message is masked for a preview, so that no credential is cut short first."""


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


def labels(messages: Sequence[Message]) -> list[str]:
    """What to call each message: its role or, for a result, its tool."""
    tools: dict[str, str] = {}
    found = []
    for message in messages:
        tools.update((call.id, call.name) for call in message.calls)
        named = (result.name or tools.get(result.call_id) for result in message.results)
        found.append(one_line(next(filter(None, named), message.role), 40))
    return found


def preview(message: Message) -> str:
    pieces = (
        f"{part.name}({', '.join(strings(part.arguments))[:MASK_REACH]})"
        if isinstance(part, Call)
        else _spelled_out(part)[:MASK_REACH]
        for part in message.parts[:8]
    )
    return one_line(masked(" ".join(pieces)), PREVIEW_CHARS)


def full_text(message: Message) -> str:
    return masked("\n\n".join(map(_spelled_out, message.parts)))


def _spelled_out(part: Part) -> str:
    if isinstance(part, Media):
        return f"[{part.kind}]"
    if not isinstance(part, Call):
        return "\n".join([part.text, *map(_spelled_out, getattr(part, "media", ()))])
    lines = [f"→ {part.name}"]
    for name, value in part.arguments.items():
        text = value if isinstance(value, str) else to_json(value)
        lines.append(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}")
    return "\n".join(lines)
