"""OpenCode's core V2: its message rows, as a list or under `data` or `messages`."""

from backfold.core.messages import Json
from backfold.transcripts import content
from backfold.transcripts.files import Source
from backfold.transcripts.opencode import answer, usage
from backfold.transcripts.recorder import Recorder, ToolCall, summary
from backfold.wire.base import attribute, count_at

NAME = "OpenCode V2"
_KINDS = ("user", "assistant", "synthetic", "system", "shell", "compaction")
_REASON = "its estimate of the whole request passed the window less its buffer, or an overflow"


def recognises(source: Source) -> bool:
    return any(
        attribute(row, "type") in _KINDS and attribute(row, "time", "created") is not None
        for row in _rows(source)[:10]
    )


def record(source: Source, log: Recorder) -> None:
    rows = _rows(source)
    if count_at(rows[0], "time", "created") > count_at(rows[-1], "time", "created"):
        rows = rows[::-1]
    for row in rows:
        match row["type"]:
            case "user" | "synthetic":
                log.say("user", [row.get("text"), *(row.get("files") or ())])
            case "system":
                log.say("system", row.get("text"))
            case "shell":
                log.say("user", f"Shell command: {row['command']}\n\n{row.get('output') or ''}")
            case "assistant":
                _reply(log, row)
            case "compaction":
                # The recent messages survive only as text inside this one.
                recent = f"<recent-context>\n{row.get('recent') or ''}\n</recent-context>"
                log.cut([summary([f"<summary>\n{row['summary']}\n</summary>", recent])], _REASON)


def _rows(source: Source) -> list[Json]:
    held = source.first.get("data") or source.first.get("messages")
    return held if isinstance(held, list) and len(source.records) == 1 else source.records


def _reply(log: Recorder, row: Json) -> None:
    blocks = row.get("content")
    tools = content.of_type(blocks, "tool")
    calls = [ToolCall(tool["id"], tool["name"], tool["state"].get("input")) for tool in tools]
    log.model = attribute(row, "model", "id") or log.model
    texts = content.of_type(blocks, "text")
    log.reply(texts, calls, thinking=content.thinking(blocks), usage=usage(row))
    for tool in tools:
        answer(log, tool["id"], tool["state"], tool["state"].get("content"))
