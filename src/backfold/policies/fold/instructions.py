"""Instructions that the user did not type: pins, a project's rules, skills, system messages."""

from collections.abc import Iterator
from dataclasses import dataclass

from backfold.core.archive import address
from backfold.core.history import History
from backfold.core.policy import Pins
from backfold.core.quoting import fenced, one_line
from backfold.core.rows import Row
from backfold.core.secrets import masked
from backfold.core.tokens import estimate, weigh
from backfold.policies.fold.abridging import level, shortened
from backfold.policies.fold.brief import SHORT_TOKENS
from backfold.policies.fold.record import Record
from backfold.policies.fold.wording import remarks

MAX_LOADED = 8
RELOAD = "It does not fit whole. Load it again before any work that it governs."


@dataclass(frozen=True, slots=True)
class Loaded:
    title: str
    address: str
    text: str


def system_rows(record: Record, history: History, before: int, tokens: int) -> list[Row]:
    """The newest distinct system messages that fit. They keep their role, and so their weight."""
    rows: dict[str, Row] = {}
    for index in reversed(record.system_indexes):
        message = history[index]
        if index < before and message.text.strip() and message.text not in rows:
            if (tokens := tokens - weigh(message, estimate)) < 0:
                break
            rows[message.text] = Row(message, index)
    return list(reversed(rows.values()))


def pinned(record: Record, pins: Pins, before: int, tokens: int) -> str:
    texts = [Loaded("Pinned by the user", "", text) for text in pins.texts]
    results = {
        action.use.subject: Loaded(
            f"Pinned result of {one_line(f'{action.tool} {masked(action.use.subject)}', 100)}",
            action.address,
            action.output,
        )
        for action in (record.actions if pins.tools else ())
        if action.tool in pins.tools and action.index < before and action.outcome.state != "failed"
    }
    return _within([*texts, *results.values()], tokens)


def loaded(
    record: Record, history: History, pins: Pins, carried: list[Row], before: int, tokens: int
) -> str:
    found = sorted(_loaded(record, history, pins, {row.message.text for row in carried}))
    distinct = {each.text: each for index, _, each in found if index < before}
    newest = list(distinct.values())
    # The first is, as a rule, the project's own instructions.
    return _within(newest[:1] + newest[1:][-(MAX_LOADED - 1) :], tokens)


def _loaded(
    record: Record, history: History, pins: Pins, carried: set[str]
) -> Iterator[tuple[int, str, Loaded]]:
    for said in record.user_texts:
        if said.voice == "standing" and said.tokens > SHORT_TOKENS:
            yield said.index, said.address, Loaded("Loaded by a program", said.address, said.words)
    for action in record.actions:
        if (
            action.use.kind == "instructions"
            and action.tool not in pins.tools
            and action.output[200:]
        ):
            title = f"Loaded by {one_line(f'{action.tool} {action.use.subject}', 100)}"
            yield action.index, action.address, Loaded(title, action.address, action.output)
    for index in record.system_indexes:
        if (text := history[index].text).strip() and text not in carried:
            where = address(history[index])
            yield index, where, Loaded("A system message", where, text)


def _within(texts: list[Loaded], tokens: int) -> str:
    sizes = [estimate(each.text) + 40 for each in texts]
    most = level(sizes, tokens)
    blocks = []
    for each, size in zip(texts, sizes, strict=True):
        title = f"{each.title} ({each.address})" if each.address else each.title
        text = masked(each.text) if each.address else each.text
        if size <= most:
            blocks.append(f"{title}:\n{fenced(text) if each.address else text}")
        elif most >= 200:
            text = shortened(text, each.address, most - 60, remarks)
            blocks.append(f"{title}. {RELOAD}\n{fenced(text)}")
        elif most >= 40:
            blocks.append(f"{title}. {RELOAD}")
    return "\n".join(blocks)
