"""Pi, versions 1 to 3: JSON Lines that form a tree, whose leaf is the last entry."""

from backfold.core.messages import Json
from backfold.transcripts import content
from backfold.transcripts.branches import ancestry
from backfold.transcripts.files import Source
from backfold.transcripts.recorder import Recorder, ToolCall, summary, usage_of
from backfold.wire.base import attribute

NAME = "Pi"


def recognises(source: Source) -> bool:
    return source.first.get("type") == "session" and "id" in source.first


def record(source: Source, log: Recorder) -> None:
    starts: dict[object, int] = {}
    systems: list[int] = []
    for entry in _branch(source.records):
        kind, key = entry.get("type"), entry["id"]
        starts[key] = len(log.items)
        if kind == "message":
            _message(log, entry["message"], key)
            systems += log.positions([key] if entry["message"]["role"] == "system" else [])
        elif kind in ("branch_summary", "custom_message"):
            log.say("user", entry.get("summary") or entry.get("content"), key)
        elif kind == "compaction":
            tail = range(starts.get(entry.get("firstKeptEntryId"), starts[key]), starts[key])
            earlier = [at for at in systems if at < tail.start]  # Pi carries their sum over.
            reason = "an extension asked for it" if entry.get("fromHook") else _REASON
            log.cut([*earlier, summary(entry["summary"]), *tail], reason, entry.get("tokensBefore"))
        elif kind == "context_edit":
            _edit(log, entry)


_REASON = "reported usage plus an estimate of later messages neared the window, or a command"


def _branch(records: list[Json]) -> list[Json]:
    if records[0].get("version", 1) == 1:  # A line's number is its id.
        return [
            {**entry, "id": number, "firstKeptEntryId": entry.get("firstKeptEntryIndex", -1)}
            for number, entry in enumerate(records)
        ]
    entries = [entry for entry in records[1:] if "id" in entry]
    numbers = {entry["id"]: number for number, entry in enumerate(entries)}
    leaf = len(entries) - 1 if entries else None
    return [entries[n] for n in ancestry(leaf, lambda n: numbers.get(entries[n].get("parentId")))]


def _message(log: Recorder, message: Json, key: object) -> None:
    role, blocks = message["role"], message.get("content")
    if role == "assistant":
        log.model = message.get("model") or log.model
        found = content.of_type(blocks, "toolCall")
        calls = [ToolCall(block["id"], block["name"], block.get("arguments")) for block in found]
        inputs = ("input", "cacheRead", "cacheWrite")
        usage = usage_of(message.get("usage"), inputs, "output", "cacheRead")
        placed = log.reply(blocks, calls, thinking=content.thinking(blocks), usage=usage, key=key)
        if message.get("stopReason") in ("error", "aborted"):
            log.unsent.update(placed)
    elif role == "toolResult":
        log.result(message["toolCallId"], blocks, message.get("isError"), key)
    elif role == "bashExecution":
        status = f"\n[exit code {message['exitCode']}]" if message.get("exitCode") else ""
        log.say("user", f"$ {message['command']}\n{message.get('output') or ''}{status}", key)
        log.unsent.update(log.positions([key] if message.get("excludeFromContext") else []))
    elif role == "system":
        sections = (message.get("sections") or {}).values()
        log.say("system", [*content.blocks(blocks), *sections], key)
        for tool in message.get("toolsRemoved") or ():
            log.tools.pop(tool["name"], None)
        for tool in message.get("toolsAdded") or ():
            log.tool(tool["name"], tool.get("description"), tool.get("parameters"))
    elif role in ("user", "custom", "hookMessage"):
        log.say("user", blocks, key)


def _edit(log: Recorder, entry: Json) -> None:
    targets = log.positions([entry["targetId"]])
    if entry.get("replacement") is None:
        for position in targets:
            log.amend(position, None, "")
    elif targets:
        text = content.text(attribute(entry, "replacement", "content"))
        log.amend(targets[0], text, "replaced by a context edit")
    log.cut(log.view, "a context edit, by an extension or after an overflow")
