"""The ledger: the state of the work, computed from calls and their results."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from backfold.core.messages import Json
from backfold.core.quoting import fenced, one_line
from backfold.core.secrets import masked
from backfold.core.tokens import estimate
from backfold.policies.fold import shell
from backfold.policies.fold.abridging import ANNOUNCED, error_lines, fitting, level, shortened
from backfold.policies.fold.chunks import without_envelope
from backfold.policies.fold.files import File
from backfold.policies.fold.record import Action, Record

MAX_ACTIONS = 400
"""How far back failures and commands are looked for."""
MAX_COMMANDS = 12
_ITEM_NOISE = frozenset({"id", "taskId", "status", "priority"})


def ledger(record: Record, before: int, tokens: int) -> str:
    """Sections in order of claim. Each may take its share, and what those before it left."""
    failures = list(_open_failures(record, before))
    sections = (
        (0.22, "Plan, as last recorded", _plan(record, before, tokens // 3)),
        (0.20, "Failed, and not seen to succeed since", (_failure(*f, tokens) for f in failures)),
        (0.22, "Files changed", _changed(record)),
        (0.14, "Your closing replies", _conclusions(record, before, tokens // 5)),
        (0.10, "Recent calls", _recent(record, before, {action for action, _ in failures})),
        (0.12, "Files read", _read(record)),
    )
    blocks, room = [], 0.0
    for share, title, entries in sections:
        room += share * tokens
        # A plan is of little use in part, so it may borrow from the sections after it.
        lines, used = _fitting(entries, room + (0.25 * tokens if not blocks else 0))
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
    subject = action.use.subject if action.is_command else f"{action.tool} {action.use.subject}"
    return f"- {one_line(masked(subject[: 8 * chars]), chars)} → {action.outcome.words} ({action.address})"


def _fitting(entries: Iterable[str], tokens: float) -> tuple[list[str], int]:
    lines, used = [], 0
    for entry in entries:
        if used + (size := estimate(entry) + 1) > tokens:
            return [*lines, "- (and more)"] if lines else [], used + 4
        lines.append(entry)
        used += size
    return lines, used


def _plan(record: Record, before: int, tokens: int) -> Iterator[str]:
    items: dict[str, Json] = {}
    prose: Action | None = None
    for action in record.plans:
        given = json.loads(action.use.subject)
        if listed := [value for value in given.values() if isinstance(value, list)][:1]:
            if "taskId" not in given:
                each = (item if isinstance(item, dict) else {"text": item} for item in listed[0])
                items = {} if action.index >= before else {str(n): i for n, i in enumerate(each)}
                prose = None
        elif isinstance(given.get("plan"), str):
            prose = action if action.index < before else None
        elif key := given.get("taskId") or re.search(r"#\d+|$", action.output[:200])[0][1:]:  # type: ignore[index]
            items[str(key)] = {"status": "pending", **items.get(str(key), {}), **given}
            items[str(key)].pop("description", None)
    lines = [(item.get("status") in ("completed", "done"), _item(item)) for item in items.values()]
    if sum(estimate(line) for _, line in lines) > tokens:
        lines.sort(key=lambda pair: pair[0])
    yield from (line for _, line in lines)
    if prose:
        yield fenced(shortened(masked(prose.use.text), prose.call_address, tokens // 2))


def _item(item: Json) -> str:
    texts = [v for k, v in item.items() if isinstance(v, str) and k not in _ITEM_NOISE and v]
    status = one_line(str(item.get("status", "no status")), 30)
    return f"- [{status}] {one_line(masked(' / '.join(texts)), 400)}"


def _open_failures(record: Record, before: int) -> Iterator[tuple[Action, str]]:
    """Newest first, each with a word on any later success of something like it."""
    tried: set[object] = set()
    passed: dict[str, list[tuple[set[str], Action]]] = {}
    for action in reversed(record.actions[-MAX_ACTIONS:]):
        use = action.use
        if use.kind in ("read", "search", "plan"):
            continue
        words = shell.goal(use.subject) if action.is_command else (action.tool, use.subject)
        key: object = ("edit", use.subject) if use.kind == "edit" else words
        if not words or key in tried or action.outcome.state == "unknown" and not action.finished:
            continue
        tried.add(key)
        family = (
            " ".join(words[:2])
            if action.is_command and words[1:2] and words[1].isalpha()
            else words[0]
        )
        if not _went_wrong(action):
            passed.setdefault(family, []).append((set(words), action))
        elif action.index < before:
            later = () if use.kind == "edit" else passed.get(family, ())
            # A run with fewer arguments covers more: all the tests, and not just one.
            if not any(w <= set(words) and len(words) - len(w) < 4 for w, _ in later):
                yield (
                    action,
                    f" A similar call later did not fail ({later[0][1].address})." if later else "",
                )


def _went_wrong(action: Action) -> bool:
    if action.outcome.state == "failed":
        return True
    # A pipe hides the status of all but its last command.
    hidden = action.outcome.state == "unknown" or "|" in action.use.subject
    return action.is_command and hidden and bool(ANNOUNCED.search(action.output[-2_000:]))


def _failure(action: Action, remark: str, tokens: int) -> str:
    text, chars = without_envelope(action.output).strip(), max(300, min(1_200, tokens // 4))
    if len(text) > chars:
        spans = fitting(error_lines(text := text[-100_000:]), chars)
        text = "\n".join(text[start:stop] for start, stop in spans) or text[-chars:]
    if action.outcome.state != "failed":
        remark = f" Its output reports errors.{remark}"
    return _described(action) + remark + (f"\n{fenced(masked(text))}" if text else "")


def _changed(record: Record) -> Iterator[str]:
    files = [file for file in record.files.recent if file.edits]
    for file in sorted(reversed(files), key=lambda file: -file.edited_step):
        counts = [
            f"{file.edits[state]} {word}"
            for state, word in (("ok", "applied"), ("failed", "failed"), ("unknown", "unconfirmed"))
            if file.edits[state]
        ]
        yield f"- {one_line(file.header or file.path, 400)}: {', '.join(counts)}{'; ' + file.last_edit if file.last_edit else ''}"


def _conclusions(record: Record, before: int, tokens: int) -> Iterator[str]:
    asks = [said.index for said in record.user_texts if said.voice == "typed"]
    for said in reversed(record.conclusions):
        if said.index < before:
            text = masked(said.text.strip())
            gist = one_line(text, 3 * tokens)
            where = "" if len(text) <= 3 * tokens else f" ({said.address})"
            yield f"- To [{bisect_left(asks, said.index)}]{where}: {gist}"
            tokens = max(40, tokens // 3)


def _recent(record: Record, before: int, listed: set[Action]) -> Iterator[str]:
    seen: set[str] = set()
    for action in reversed(record.actions[-MAX_ACTIONS:]):
        if action.use.kind in ("shell", "other") and action.use.subject not in seen:
            seen.add(action.use.subject)
            if action.index < before and action not in listed:
                yield _described(action)


def _read(record: Record) -> Iterator[str]:
    for file in reversed(record.files.recent):
        if file.reads and not file.edits:
            times = max(file.reads.values())
            yield f"- {_path(file)}" + (f" (the same text {times} times)" if times > 2 else "")


def _path(file: File) -> str:
    return one_line(file.path, 400)
