"""What the page's script is told. Every judgement is made in `inspection`."""

from collections.abc import Iterator
from dataclasses import asdict

from backfold.core.archive import address
from backfold.core.messages import Json
from backfold.core.rows import Row, kept
from backfold.core.secrets import masked
from backfold.inspection import texts, wording
from backfold.inspection.sizes import KINDS, kind_of
from backfold.inspection.stages import OUTCOMES, UNSENT
from backfold.inspection.timeline import Timeline
from backfold.inspection.tracing import losses


def records(timeline: Timeline) -> Iterator[Json]:
    """The texts, history first, and last an outline that refers to them by position."""
    history, labels = timeline.history, texts.labels(timeline.history)
    for index, row in enumerate(kept(history)):
        failed = index in timeline.transcript.failed or any(r.error for r in row.message.results)
        yield _text(timeline, row, labels[index]) | {"failed": failed}
    system = [Row(message) for message in timeline.frame.system]
    positions: dict[object, int] = {}
    listed = []
    for rows in [system, *(stage.sent for stage in timeline.stages)]:
        shown = []
        for row in rows:
            key = row.index, row.message.role, row.message.parts, row.stripped
            if row.index is not None and row.original is None:
                shown.append(row.index)
                continue
            if key not in positions:
                positions[key] = len(history) + len(positions)
                label = kind_of(row) if row.index is None else labels[row.index]
                yield _text(timeline, row, "fold" if row.reason == "fold" else label)
            shown.append(positions[key])
        listed.append(shown)
    yield _outline(timeline, listed[0], listed[1:])


def _text(timeline: Timeline, row: Row, label: str) -> Json:
    return {
        "index": row.index,
        "address": "" if row.index is None else address(row.source),
        "label": label,
        "kind": kind_of(row),
        "tokens": timeline.meter.message(row.message),
        "text": texts.full_text(row.message),
        "reasoning": masked("\n\n".join(block.text for block in row.message.reasoning)),
    }


def _outline(timeline: Timeline, system: list[int], stage_texts: list[list[int]]) -> Json:
    lost = losses(timeline)
    return {
        "kinds": KINDS,
        "outcomes": OUTCOMES,
        "window": timeline.window,
        "system": system,
        "unsent": [[index, UNSENT.outcome, UNSENT.reason] for index in timeline.unsent],
        "stages": [
            {
                "length": stage.length,
                "cuts": stage.cuts,
                "texts": shown,
                "changes": [[n, fate.outcome, fate.reason] for n, fate in stage.changes.items()],
            }
            for stage, shown in zip(timeline.stages, stage_texts, strict=True)
        ],
        "steps": [
            {
                "length": step.length,
                "stage": step.stage,
                "sizes": [step.sizes[kind] for kind in KINDS],
                "reported": step.reported and step.reported.input,
                "size": wording.step_size(step),
            }
            for step in timeline.steps
        ],
        "cuts": [
            {
                "step": cut.step,
                "effect": wording.cut_effect(cut),
                "trigger": wording.cut_trigger(cut),
                "verdict": wording.cut_losses(lost.get(cut.number, [])),
                "losses": list(map(asdict, lost.get(cut.number, []))),
            }
            for cut in timeline.cuts
        ],
    }
