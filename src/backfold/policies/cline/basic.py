"""Basic compaction, which needs no model: prompts, the newest steps and old conclusions stay."""

from collections.abc import Sequence
from itertools import pairwise

from backfold.core.messages import Media, Opaque, Part, Text
from backfold.core.rows import Row, note
from backfold.policies.cline.entries import NOTICE, Entry, rows_of, total
from backfold.policies.cline.notices import notice
from backfold.policies.cline.projection import project

RECENT_RESPONSES = 3


def fold(entries: Sequence[Entry], target: int, trigger: int) -> tuple[list[Row], bool] | None:
    """The new view, and whether it met its budget; `None` if there is no prompt to build on."""
    trimmed = (e.rewritten(_trimmed, "trimmed") for e in entries if e.kind == "prompt")
    prompts = [prompt for prompt in trimmed if prompt.parts]
    if len(entries) < 2 or not prompts:
        return None
    latest = prompts[-1]
    kept = prompts + [e for e in entries if e.frozen and e.kind in ("reply", "results")]
    used = total(_old_attachments_dropped(entry, latest) for entry in kept)
    active = _newest_steps(entries[latest.position + 1 :], target - used)
    kept, used = kept + active, used + total(active)
    for prompt, following in reversed(list(pairwise(prompts))):
        answer = _conclusion(entries[prompt.position + 1 : following.position])
        if answer and used + answer.tokens <= target:
            kept, used = [*kept, answer], used + answer.tokens
    kept.sort(key=lambda entry: entry.position)
    projection = project(kept, min(max(target, used), trigger))
    survivors = [_old_attachments_dropped(entry, latest) for entry in projection.entries]
    return _with_notices(survivors, entries), projection.achieved


def _trimmed(part: Part) -> str | None:
    return (part.text.strip() or None) if isinstance(part, Text) else part.text


def _old_attachments_dropped(entry: Entry, latest: Entry) -> Entry:
    def rewrite(part: Part) -> str | None:
        attached = isinstance(part, Media) or (isinstance(part, Opaque) and not part.essential)
        return None if attached else part.text

    is_old = entry.kind == "prompt" and entry.position != latest.position
    return entry.rewritten(rewrite, "an old attachment") if is_old else entry


def _newest_steps(turn: Sequence[Entry], room: int) -> list[Entry]:
    start = len(turn)
    while start and not turn[start - 1].frozen and (room := room - turn[start - 1].tokens) >= 0:
        start -= 1
    while start < len(turn) and (
        turn[start].kind != "reply" or (start and turn[start - 1].step == turn[start].step)
    ):
        start += 1
    return list(turn[start:])


def _conclusion(turn: Sequence[Entry]) -> Entry | None:
    for entry in reversed(turn):
        if entry.frozen:
            break
        if entry.kind == "reply" and not entry.calls:
            return entry.without_thinking() if entry.text.strip() else None
    return None


def _with_notices(survivors: Sequence[Entry], entries: Sequence[Entry]) -> list[Row]:
    """After each prompt, a notice of what is missing before the next survivor."""
    spoken = [entry for entry in entries if entry.kind == "reply" and entry.text.strip()]
    recent = spoken[-RECENT_RESPONSES:]
    rows = []
    ends = [*(entry.position for entry in survivors[1:]), len(entries)]
    for entry, end in zip(survivors, ends, strict=True):
        rows += rows_of([entry])
        if entry.kind == "prompt":
            responses = [
                each.text.strip() for each in recent if entry.position < each.position < end
            ]
            text = notice(entries[entry.position + 1 : end], responses)
            rows += [note(text, NOTICE)] if text else []
    return rows
