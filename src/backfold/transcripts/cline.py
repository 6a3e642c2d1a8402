"""Cline: the canonical transcript, and beside it a sidecar that holds the newest compaction."""

import re
from decimal import Decimal
from hashlib import sha256
from typing import Any

from backfold.core.messages import Json, to_json
from backfold.transcripts import content, files
from backfold.transcripts.claude_code import add_results_and_text, calls_in
from backfold.transcripts.files import Source
from backfold.transcripts.recorder import Recorder, Shown, summary, usage_of
from backfold.wire.base import attribute

NAME = "Cline"
SUFFIX = ".messages.json"
_HASHED = ("role", "content", "agent", "sessionId", "metadata", "modelInfo", "metrics")
_WRAPPER = re.compile(r"\A<(user_input|user_command)\b([^<>]*)>(.*)</\1>", re.DOTALL)
_SLASH = re.compile(r'\bslash="([^"]*)"')
_REASONS = {
    "manual_compaction": "the user asked for it",
    "overflow_recovery_compaction": "the provider refused the request as too large",
    "auto_compaction": "its estimate of the whole request reached 90% of the input limit",
}


def recognises(source: Source) -> bool:
    return {"version", "messages"} <= source.first.keys() and (
        "sessionId" in source.first or "agent" in source.first
    )


def record(source: Source, log: Recorder) -> None:
    messages, sidecar = source.only["messages"], _sidecar(source)
    log.say("system", source.only.get("system_prompt"))
    if sidecar and not _matches(sidecar, messages):
        source.notes.append("The sidecar does not match the transcript, so Cline ignores it.")
        sidecar = {}
    for count, message in enumerate(messages, 1):
        _add(log, message)
        if count == sidecar.get("source_message_count"):
            _compact(log, sidecar["messages"])
            source.notes.append("Cline saves only its newest compaction; earlier ones are unknown.")


def _add(log: Recorder, message: Json) -> None:
    blocks, key = message.get("content"), message.get("id")
    if message["role"] == "user":
        add_results_and_text(log, blocks, key)
        return
    log.model = attribute(message, "modelInfo", "id") or log.model
    usage = usage_of(message.get("metrics"), ["inputTokens"], "outputTokens", "cacheReadTokens")
    log.reply(blocks, calls_in(blocks), thinking=content.thinking(blocks), usage=usage, key=key)


def _compact(log: Recorder, kept: list[Json]) -> None:
    """Trace each of the sidecar's messages to its original by id, and note what changed."""
    scratch = Recorder(NAME)
    for message in kept:
        _add(scratch, message)
    originals: dict[int, int] = {}
    for key in scratch.keyed.keys() - {None}:
        theirs = {_identity(log.items[at]): at for at in log.positions([key])}
        for at in scratch.keyed[key]:
            if (identity := _identity(scratch.items[at])) in theirs:
                originals[at] = theirs[identity]
    view: list[Shown] = []
    for at, item in enumerate(scratch.items):
        if at not in originals:
            view.append(summary(item["content"]))
            continue
        original = log.items[originals[at]]
        stripped = "reasoning_content" in original.keys() - item.keys()
        if stripped or item["content"] != original["content"]:
            log.amend(originals[at], content.text(item["content"]), "rewritten", stripped)
        view.append(originals[at])
    metadata = attribute(kept[0], "metadata") or {} if kept else {}
    reason = _REASONS.get(
        metadata.get("reason", ""), f"{_REASONS['auto_compaction']}, or a command"
    )
    log.cut(view, reason, metadata.get("tokensBefore"))


def _identity(item: Json) -> tuple[str, object]:
    return item["role"], item.get("tool_call_id")


def _sidecar(source: Source) -> Json:
    if source.path is None or SUFFIX not in source.path.name:
        return {}
    path = source.path.with_name(source.path.name.replace(SUFFIX, ".compaction.json"))
    return files.beside(path)


def _matches(sidecar: Json, messages: list[Json]) -> bool:
    count = sidecar["source_message_count"]
    if not 0 < count <= len(messages):
        return False
    if not sidecar.get("source_prefix_hash"):
        last = messages[count - 1]
        key = f"content:{last['role']}:{_js(last['content'])}"
        key = f"ts:{last['role']}:{last['ts']}" if last.get("ts") else key
        return sidecar.get("source_last_message_key") in (key, f"id:{last.get('id')}")
    digest = sha256(f"cline-session-compaction-source-v2\n{count}\n".encode())
    for message in messages[:count]:
        if message["role"] == "user":
            message = {**message, "content": _unwrapped(message["content"])}
        line = _js([[field, message.get(field)] for field in _HASHED]) + "\n"
        digest.update(line.encode(errors="backslashreplace"))
    return bool(sidecar["source_prefix_hash"] == f"sha256:{digest.hexdigest()}")


def _unwrapped(given: Any) -> Any:
    if not isinstance(given, str):
        return [{**b, "text": _unwrapped(b["text"])} if b["type"] == "text" else b for b in given]
    text, lead = given.strip(), ""
    if match := _WRAPPER.fullmatch(text):
        slash = _SLASH.search(match[2]) if match[1] == "user_command" else None
        text, lead = match[3], f"/{slash[1]} " if slash else ""
    first, *rest = text.split("<mode_notice>")
    text = first + "".join(piece.partition("</mode_notice>")[2] for piece in rest)
    return (lead + text.strip()).strip()


def _js(value: Any) -> str:
    """JSON as JavaScript writes it, which differs in small fractions such as costs."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{to_json(k)}:{_js(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_js, value)) + "]"
    if isinstance(value, float) and 1e-6 <= abs(value) < 1e21:
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    return to_json(value).replace("e-0", "e-") if isinstance(value, float) else to_json(value)
