"""One step, line by line: stored history, working view and request side by side."""

from dataclasses import asdict, dataclass

from backfold.core.archive import address
from backfold.core.messages import Json
from backfold.core.rows import Row
from backfold.inspection import texts
from backfold.inspection.sizes import KINDS, kind_of
from backfold.inspection.timeline import Cut, Step, Timeline
from backfold.inspection.tracing import Loss, losses


@dataclass(frozen=True, slots=True, kw_only=True)
class Line:
    """A history message, or something that was added. A size is `None` where it is absent."""

    number: int | None
    address: str | None
    label: str
    failed: bool = False
    fate: str
    reason: str
    stored: int | None
    in_view: int | None
    in_request: int | None
    row: Row


def lines(timeline: Timeline, step: Step) -> list[Line]:
    """In history's order, with what was added standing before the message that it precedes."""
    size, history = timeline.meter.message, timeline.history[: step.length]
    view, sent = timeline.view(step), timeline.sent(step)
    in_view = {row.index: size(row.message) for row in view}
    in_request = {row.index: size(row.message) for row in sent}
    notes = {row.message.text for row in view if row.index is None}
    added: dict[int, list[Line]] = {}
    following = step.length
    for row in reversed(sent):
        if row.index is not None:
            following = row.index
            continue
        tokens = size(row.message)
        line = Line(
            number=None,
            address=None,
            label="summary" if kind_of(row) == "summary" else row.message.role,
            fate="added",
            reason=f"as the {row.reason}" if row.reason in ("fold", "summary") else row.reason,
            stored=None,
            in_view=tokens if row.message.text in notes else None,
            in_request=tokens,
            row=row,
        )
        added.setdefault(following, []).insert(0, line)
    found: list[Line] = []
    described = zip(history, texts.labels(history), timeline.fates(step), strict=True)
    for index, (message, label, fate) in enumerate(described):
        found += added.get(index, ())
        found.append(
            Line(
                number=index + 1,
                address=address(message),
                label=label,
                failed=index in timeline.transcript.failed or any(r.error for r in message.results),
                fate=fate.outcome,
                reason=fate.reason,
                stored=size(message),
                in_view=in_view.get(index),
                in_request=in_request.get(index),
                row=Row(message, index),
            )
        )
    return found + added.get(step.length, [])


def as_json(timeline: Timeline, step: Step) -> Json:
    lost = losses(timeline)
    fields = [name for name in Line.__slots__ if name != "row"]
    return {
        "name": timeline.transcript.name,
        "agent": timeline.transcript.agent or None,
        "model": timeline.source.model or None,
        "policy": timeline.policy or None,
        "window": timeline.window,
        "notes": list(timeline.transcript.notes),
        "steps": [each.sizes.total() for each in timeline.steps],
        "step": step.number,
        "tokens": {kind: step.sizes[kind] for kind in KINDS},
        "reported": step.reported and asdict(step.reported),
        "messages": [
            {name: getattr(line, name) for name in fields}
            | {"preview": texts.preview(line.row.message)}
            for line in lines(timeline, step)
        ],
        "cuts": [_cut(cut, lost.get(cut.number, [])) for cut in timeline.cuts],
    }


def _cut(cut: Cut, lost: list[Loss]) -> Json:
    return {
        "number": cut.number,
        "step": cut.step,
        "policy": cut.checkpoint.policy,
        "reason": cut.checkpoint.reason,
        "objection": cut.checkpoint.objection or None,
        "own_count": cut.checkpoint.tokens_before or None,
        "before": cut.before,
        "after": cut.after,
        "needed_later": list(map(asdict, lost)),
    }
