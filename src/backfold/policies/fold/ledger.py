"""The ledger: the state of the work, computed from calls and their results."""

from collections.abc import Iterable, Iterator
from itertools import islice

from backfold.core.quoting import fenced, one_line
from backfold.core.secrets import masked
from backfold.core.tokens import estimate
from backfold.policies.fold import shell
from backfold.policies.fold.abridging import ANNOUNCED, error_lines, fitting, level, shortened
from backfold.policies.fold.chunks import without_envelope
from backfold.policies.fold.files import MAX_PATH_CHARS
from backfold.policies.fold.plan import plan_lines, plan_title
from backfold.policies.fold.record import Action, Record

MAX_ACTIONS = 400
"""How far back failures and calls are looked for."""
MAX_RECENT = 8
MAX_CONCLUSIONS = 8
_EDIT_WORDS = {"ok": "applied", "failed": "failed", "unknown": "unconfirmed"}


def ledger(record: Record, before: int, tokens: int) -> str:
    """Sections in order of claim. Each may take its share, and what those before it left."""
    failures = list(_open_failures(record, before))
    sections = (
        (0.22, plan_title(record), plan_lines(record, before, tokens // 3)),
        (0.20, "Failed, and not seen to succeed since", _failures(record, failures, tokens)),
        (0.22, "Files changed", _changed(record)),
        (0.14, "Your closing replies", _conclusions(record, before, tokens // 6)),
        (0.10, "Recent calls", islice(_recent(record, before, set(failures)), MAX_RECENT)),
        (0.12, "Files read", _read(record)),
    )
    blocks: list[str] = []
    room = 0.0
    for share, title, entries in sections:
        room += share * tokens
        # The first section is of little use in part, so it may borrow from those after it.
        lines, used = _fitting(entries, room + (0 if blocks else 0.25 * tokens))
        if lines:
            room -= used + estimate(title) + 2
            blocks.append("\n".join([f"### {title}", *lines]))
    return "\n".join(blocks)


def newest_step(record: Record, tokens: int) -> str:
    """The newest calls described, for when they are too large to send as they were."""
    actions = [action for action in record.actions[-2_000:] if action.step == record.step]
    lines = [_described(action, 120) for action in actions]
    while (spare := tokens - sum(map(estimate, lines)) - len(lines)) < 0 and len(lines) > 1:
        lines = lines[: len(lines) * 3 // 4]
    if len(lines) < len(actions):
        lines[-1] = f"- and {len(actions) - len(lines) + 1} more, up to {actions[-1].address}"
    elif (each := level([estimate(action.output) + 5 for action in actions], spare)) > 5:
        for number, action in enumerate(actions):
            if action.output and (each > 40 or estimate(action.output) + 5 <= each):
                text = shortened(masked(action.output), action.address, each - 5)
                lines[number] += f"\n{fenced(text)}"
    return "\n".join(lines)


def _described(action: Action, chars: int = 200) -> str:
    title = one_line(masked(action.title[: 8 * chars]), chars)
    return f"- {title} → {action.outcome.words} ({action.address})"


def _fitting(entries: Iterable[str], tokens: float) -> tuple[list[str], int]:
    lines: list[str] = []
    used = 0
    for entry in entries:
        if used + (size := estimate(entry) + 1) > tokens:
            return [*lines, "- (and more)"] if lines else [], used + 4
        lines.append(entry)
        used += size
    return lines, used


def _open_failures(record: Record, before: int) -> Iterator[Action]:
    """Newest first."""
    tried: set[tuple[str, ...]] = set()
    passed: list[tuple[str, ...]] = []
    for action in reversed(record.actions[-MAX_ACTIONS:]):
        if action.use.kind in ("read", "search", "plan") or not action.finished:
            continue
        if not (goal := action.goal) or goal in tried:
            continue
        tried.add(goal)
        if not _went_wrong(action):
            passed += [goal] if action.is_command else []
        elif action.index < before and not any(shell.covers(later, goal) for later in passed):
            yield action


def _went_wrong(action: Action) -> bool:
    if action.outcome.state == "failed":
        return True
    if not (action.is_command and ANNOUNCED.search(action.output[-2_000:])):
        return False
    return action.outcome.state == "unknown" or shell.hides_status(action.use.subject)


def _failures(record: Record, failures: list[Action], tokens: int) -> Iterator[str]:
    chars = max(300, min(1_200, tokens // 4))
    for action in failures:
        text = without_envelope(action.output).strip()
        if len(text) > chars:
            spans = fitting(error_lines(text := text[-100_000:]), chars)
            text = "\n".join(text[start:stop] for start, stop in spans) or text[-chars:]
        entry = _described(action)
        entry += " Its output reports errors." * (action.outcome.state != "failed")
        entry += " Files have changed since." * (record.edited_step > action.step)
        yield f"{entry}\n{fenced(masked(text))}" if text else entry


def _changed(record: Record) -> Iterator[str]:
    files = [file for file in record.files.recent if file.edits]
    for file in sorted(files, key=lambda file: file.edited_step)[::-1]:
        counts = [f"{n} {word}" for state, word in _EDIT_WORDS.items() if (n := file.edits[state])]
        status = "; ".join(filter(None, [", ".join(counts), file.last_edit]))
        yield f"- {one_line(file.header, MAX_PATH_CHARS) or file.label}: {status}"


def _conclusions(record: Record, before: int, tokens: int) -> Iterator[str]:
    """Newest first, and the older the shorter."""
    cut = (said for said in reversed(record.conclusions) if said.index < before)
    for said in islice(cut, MAX_CONCLUSIONS):
        text, chars = masked(said.text.strip()), 3 * tokens
        lead = f"- To [{said.request}]"
        if len(text) > chars:
            stop = max(text.rfind("\n", chars // 2, chars), 0) or chars
            text, lead = text[:stop].rstrip() + " …", f"{lead} ({said.address})"
        yield f"{lead}:\n{fenced(text)}" if "\n" in text else f"{lead}: {text}"
        tokens = max(40, tokens // 3)


def _recent(record: Record, before: int, listed: set[Action]) -> Iterator[str]:
    seen: set[str] = set()
    for action in reversed(record.actions[-MAX_ACTIONS:]):
        if action.use.kind in ("shell", "other") and action.title not in seen:
            seen.add(action.title)
            if action.index < before and action not in listed:
                yield _described(action)


def _read(record: Record) -> Iterator[str]:
    for file in reversed(record.files.recent):
        if file.reads and not file.edits:
            again = f" (the same text {file.times_read} times)" if file.reread else ""
            yield f"- {file.label}{again}"
