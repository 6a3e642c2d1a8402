"""Gemini CLI: one document, or JSON Lines that add to it, replace it and rewind it."""

from collections.abc import Hashable
from functools import partial

from backfold.core.messages import Json
from backfold.transcripts.branches import Rewritten
from backfold.transcripts.files import Source
from backfold.transcripts.recorder import Recorder, ToolCall, usage_of
from backfold.wire.base import attribute

NAME = "Gemini CLI"


def recognises(source: Source) -> bool:
    return "sessionId" in source.first and "projectHash" in source.first


def record(source: Source, log: Recorder) -> None:
    messages = Rewritten()
    for line in source.records:
        if (listed := line.get("$set", line).get("messages")) is not None:
            messages.replace({message["id"]: message for message in listed})
        elif "$rewindTo" in line:
            while line["$rewindTo"] in messages.history:
                messages.live.pop(messages.history.popitem()[0], None)
        elif "type" in line:
            messages.put(line["id"], line)
    messages.play(
        log, partial(_add, log), "it replaced its message list; the file does not say why"
    )


def _add(log: Recorder, key: Hashable, message: Json) -> None:
    given = message.get("content")
    if message["type"] == "user":
        log.say("user", _answer(log, None, given, key), key)
    elif message["type"] == "gemini":
        log.model = message.get("model") or log.model
        tools = message.get("toolCalls") or []
        thoughts = [f"{t['subject']}: {t['description']}" for t in message.get("thoughts") or ()]
        if isinstance(given, list):
            given = [part for part in given if "text" in part and not part.get("thought")]
        log.reply(
            given,
            [ToolCall(tool["id"], tool["name"], tool.get("args")) for tool in tools],
            thinking="\n".join(thoughts),
            usage=usage_of(message.get("tokens"), ["input"], "output", "cached"),
            key=key,
        )
        for tool in tools:
            if rest := _answer(log, tool, tool.get("result"), key):
                log.say("user", rest, key)


def _answer(log: Recorder, tool: Json | None, parts: object, key: Hashable) -> list[object]:
    """Record the results among `parts`, and return the others."""
    rest = []
    for part in parts if isinstance(parts, list) else [parts]:
        if (result := attribute(part, "functionResponse")) is None:
            rest.append(part)
            continue
        response = result.get("response") or {}
        failed = "error" in response or attribute(tool, "status") == "error"
        output = response.get("output", response.get("error", response))
        log.result((tool or result).get("id", ""), output, failed, key)
    return rest
