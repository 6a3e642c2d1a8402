"""The agent's own plan, as its calls to a planning tool last left it."""

import json
import re
from collections.abc import Iterator

from backfold.core.messages import Json
from backfold.core.quoting import fenced, one_line
from backfold.core.secrets import masked
from backfold.core.tokens import estimate
from backfold.policies.fold.abridging import shortened
from backfold.policies.fold.record import Action, Record

_ITEM_NOISE = frozenset({"id", "taskId", "status", "priority", "description"})
_NEW_TASK = re.compile(r"#(\d+)")


def plan_title(record: Record) -> str:
    request = record.plans[-1].request if record.plans else 0
    dated = 0 < request < len(record.requests)
    return "Plan, as last recorded" + (f" during request [{request}]" if dated else "")


def plan_lines(record: Record, before: int, tokens: int) -> Iterator[str]:
    """Nothing, if the newest steps show the whole plan anyway."""
    items: dict[str, Json] = {}
    prose: Action | None = None
    for action in record.plans:
        given = json.loads(action.use.subject)
        listed = next((value for value in given.values() if isinstance(value, list)), None)
        if listed is not None and "taskId" not in given:
            each = (item if isinstance(item, dict) else {"text": item} for item in listed)
            items = {} if action.index >= before else {str(n): i for n, i in enumerate(each)}
            prose = None
        elif isinstance(given.get("plan"), str):
            prose = action if action.index < before else None
        elif key := _task_id(given, action):
            items[key] = {"status": "pending", **items.get(key, {}), **given}
    lines = [(item.get("status") in ("completed", "done"), _item(item)) for item in items.values()]
    if sum(estimate(line) for _, line in lines) > tokens:
        lines.sort(key=lambda pair: pair[0])
    yield from (line for _, line in lines)
    if prose:
        yield fenced(shortened(masked(prose.use.text), prose.call_address, tokens // 2))


def _task_id(given: Json, action: Action) -> str:
    """An update names its task. A new task learns its number from the result."""
    created = _NEW_TASK.search(action.output, 0, 200)
    return str(given.get("taskId") or (created[1] if created else ""))


def _item(item: Json) -> str:
    texts = [v for k, v in item.items() if isinstance(v, str) and k not in _ITEM_NOISE and v]
    text = " / ".join(texts) or str(item.get("description", ""))
    return f"- [{one_line(str(item.get('status', 'no status')), 30)}] {one_line(masked(text), 400)}"
