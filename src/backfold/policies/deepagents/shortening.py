"""The two cuts that need no summary: old file arguments, and the newest results."""

from collections.abc import Sequence

from backfold.core.archive import address
from backfold.core.messages import Call, Result, to_json
from backfold.core.rows import Row
from backfold.policies.ported import grouped

WRITERS = ("write_file", "edit_file")
MAX_ARGUMENT_CHARS = 2_000
KEPT_ARGUMENT_CHARS = 20
READ_HEAD_CHARS = 4_000
PREVIEW_LINES = 5
PREVIEW_LINE_CHARS = 1_000


def without_long_arguments(row: Row) -> Row:
    edits = {}
    for number, call in enumerate(row.message.parts):
        if isinstance(call, Call) and call.name in WRITERS and len(call.text) > MAX_ARGUMENT_CHARS:
            given = call.arguments
            short = {
                key: f"{value[:KEPT_ARGUMENT_CHARS]}...(argument truncated)"
                for key, value in given.items()
                if isinstance(value, str) and len(value) > MAX_ARGUMENT_CHARS
            }
            if short:
                edits[number] = to_json(given | short)
    return row.edited(edits, "old file arguments") if edits else row


def with_results_clipped(rows: Sequence[Row], recall_tool: str | None) -> list[Row]:
    """The rows with the results at their very end shortened, where that does shorten them."""
    rows = list(rows)
    calls = {call.id: call for row in grouped(rows)[-1] for call in row.message.calls}
    for position in reversed(range(len(rows))):
        row = rows[position]
        if row.message.role != "tool":
            break
        for number, result in enumerate(row.message.parts):
            if isinstance(result, Result) and row.index is not None and not row.edits:
                where = archived_as(address(row.source, number), recall_tool)
                text = _clipped(result, calls.get(result.call_id), where)
                if len(text) < len(result.text):
                    rows[position] = rows[position].edited({number: text}, "clipped to fit")
    return rows


def archived_as(where: str, recall_tool: str | None) -> str:
    how = f", which {recall_tool} reads a page at a time" if recall_tool else ""
    return f"archived as {where}{how}"


def _clipped(result: Result, call: Call | None, where: str) -> str:
    path = call.arguments.get("file_path") if call and call.name == "read_file" else None
    if path:
        return (
            f"{result.text[:READ_HEAD_CHARS]}\n\n[The read stops here, for lack of room. For more, "
            f"read {path} again with an offset and a limit. This result is {where}.]"
        )
    lines = [
        f"{number:>6}\t{line[:PREVIEW_LINE_CHARS]}"
        for number, line in enumerate(result.text.splitlines(), 1)
    ]
    if (hidden := len(lines) - 2 * PREVIEW_LINES) > 0:
        lines[PREVIEW_LINES:-PREVIEW_LINES] = [f"... [{hidden} lines truncated] ..."]
    lead = f"[This result is too large for the request. It is {where}. It starts and ends so:]"
    return "\n".join([lead, *lines])
