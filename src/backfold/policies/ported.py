"""What the policies ported from other agents share: steps, running sizes, summaries, pins."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, TypeAlias, TypeVar

from backfold.core.errors import SettingsError
from backfold.core.messages import Call, Json, Result, starts_step
from backfold.core.policy import Plan, Situation
from backfold.core.quoting import fenced
from backfold.core.rows import Row, note
from backfold.core.tokens import Anchor
from backfold.core.view import Load

SUMMARY = "summary"
"""The reason on a summary's row."""
FOLD = "fold"
PINNED = "pinned"
REFUSED = "the provider refused the request"
ASKED = "the user asked"
TOO_LARGE = "the request would not fit"
"""Agents count loosely, so this fires any trigger: it spares them the provider's refusal."""

T = TypeVar("T")
Joins: TypeAlias = Callable[[Row, Row], bool]


def same_step(before: Row, row: Row) -> bool:
    return not starts_step((before.message, row.message), 1)


def grouped(rows: Sequence[Row], joins: Joins = same_step) -> list[list[Row]]:
    """`rows` in runs; by default in steps: a user message, or one reply with its results."""
    groups: list[list[Row]] = []
    for row in rows:
        if groups and joins(groups[-1][-1], row):
            groups[-1].append(row)
        else:
            groups.append([row])
    return groups


def flat(groups: Sequence[Sequence[Row]]) -> list[Row]:
    return [row for group in groups for row in group]


def answers(step: Sequence[Row]) -> list[tuple[Call, Result | None]]:
    """Each call with its result. Ids mean something only within a step: agents reuse them."""
    calls = [call for row in step for call in row.message.calls]
    results = [result for row in step for result in row.message.results]
    ids = {call.id for call in calls}
    by_name = any(result.name and result.call_id not in ids for result in results)  # Gemini
    waiting: defaultdict[str, deque[Result]] = defaultdict(deque)
    for result in results:
        waiting[result.name if by_name else result.call_id].append(result)
    queues = (waiting[call.name if by_name else call.id] for call in calls)
    return [(c, queue.popleft() if queue else None) for c, queue in zip(calls, queues, strict=True)]


def per_group(
    situation: Situation, name: str, work: Callable[[list[Row]], T], joins: Joins = same_step
) -> list[T]:
    """`work` on each group of the view, done only for what is new since the last step."""
    rows, memo = situation.rows, situation.history.chain.memo
    done: list[T]
    seen, last_start, done = memo.get(name, ([], 0, []))
    if rows[: len(seen)] != seen:
        seen, done = [], []
    if len(rows) > len(seen):
        grows = bool(seen) and joins(seen[-1], rows[len(seen)])
        groups = grouped(rows[last_start if grows else len(seen) :], joins)
        done = (done[:-1] if grows else done) + [work(group) for group in groups]
        memo[name] = rows, len(rows) - len(groups[-1]), done
    return done


def per_row(situation: Situation, name: str, work: Callable[[Row], T]) -> list[T]:
    return per_group(situation, name, lambda group: work(group[0]), lambda *_: False)


def per_frame(situation: Situation, name: str, measure: Callable[[], int]) -> int:
    """`measure` the system text and tools, only when they differ from the last step's."""
    memo, digest = situation.history.chain.memo, situation.frame.digest
    known: tuple[int, int] | None = memo.get(name)
    if known is None or known[0] != digest:
        known = memo[name] = digest, measure()
    return known[1]


def reported(situation: Situation) -> tuple[int, int] | None:
    """The usage last reported, reply included, and how many rows it covers."""
    anchor, rows = situation.anchor, situation.rows
    if anchor is None:
        return None
    sent = covered = len(rows) - (len(situation.history) - anchor.length)
    while covered < len(rows) and rows[covered].message.role == "assistant":
        covered += 1
    return anchor.usage.input + (anchor.usage.output if covered > sent else 0), covered


def just_cut(situation: Situation) -> bool:
    """The same history is being prepared again, so it gets the same request."""
    checkpoint = situation.checkpoint
    unchanged = checkpoint is not None and checkpoint.head == situation.history.head
    return unchanged and situation.cause == "auto"


def would_fit(situation: Situation, rows: Sequence[Row], anchor: Anchor | None = None) -> bool:
    """By the engine's measure, which may be stricter than the agent's own."""
    load, budgets = Load().plus(rows, situation.meter.count), situation.budgets
    size = situation.meter.measure(situation.frame.weight + load.weight, anchor)[1]
    return size <= budgets.limit and not load.too_heavy(budgets)


def is_prompt(row: Row) -> bool:
    return row.message.role == "user" and bool(row.message.parts)


def is_summary(row: Row) -> bool:
    """A fold that the gate put in counts as one."""
    return row.index is None and row.reason in (SUMMARY, FOLD)


def is_folded(situation: Situation) -> bool:
    """A fold is far larger than a summary: it can be worth summarising with nothing added."""
    return any(row.reason == FOLD for row in situation.rows)


def state_of(situation: Situation) -> Json:
    return situation.checkpoint.state if situation.checkpoint else {}


def previous_summary(situation: Situation) -> str | None:
    """The summary in force, without the words around it."""
    row = next(filter(is_summary, situation.rows), None)
    return None if row is None else str(state_of(situation).get("summary", row.message.text))


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{inert(text, tag)}\n</{tag}>"


def inert(text: str, *tags: str) -> str:
    """`text`, unable to close these tags and so to pose as what surrounds them."""
    for tag in tags:
        text = text.replace(f"</{tag}", f"<\\/{tag}")
    return text


def with_focus(instructions: str, situation: Situation) -> str:
    if not situation.focus:
        return instructions
    return f"{instructions}\n\nThe user asks you to concentrate on this: {situation.focus}"


def cut(situation: Situation, rows: Sequence[Row], reason: str, **state: Any) -> Plan:
    """The plan that makes `rows` the view."""
    return Plan(rows=with_pins(situation, rows), reason=reason, state=state)


def with_pins(situation: Situation, rows: Sequence[Row]) -> list[Row]:
    """No ported agent knows pins, so whatever is pinned and would be gone leads the view."""
    rows = [row for row in rows if row.reason != PINNED]
    pins, history = situation.pins, situation.history
    if not (pins.texts or pins.tools):
        return rows
    shown = [part.text for row in rows for part in row.message.parts]
    wanted = {text: text for text in pins.texts}
    for step in grouped([Row(message) for message in history]) if pins.tools else ():
        for call, result in answers(step):
            if result and call.name in pins.tools:
                wanted[result.text] = f"From the {call.name} tool:\n{fenced(result.text)}"
    gone = [entry for text, entry in wanted.items() if not any(text in each for each in shown)]
    lead = "[Pinned earlier in this conversation, and still in force.]"
    return [note("\n\n".join([lead, *gone]), PINNED), *rows] if gone else rows


def check_counts(settings: Any) -> None:
    """Every setting that is declared as a count must be a whole number, 0 or more."""
    for field in fields(settings):
        value = getattr(settings, field.name)
        is_count = field.type is int or (field.type == int | None and value is not None)
        if is_count and (type(value) is not int or value < 0):
            raise SettingsError(f"`{field.name}` is {value!r}. Give a whole number, 0 or more.")
