"""Copilot CLI: JSON Lines of events."""

from backfold.transcripts.files import Source
from backfold.transcripts.recorder import Recorder, ToolCall, summary
from backfold.wire.base import attribute

NAME = "Copilot CLI"


def recognises(source: Source) -> bool:
    return source.first.get("type") in ("session.start", "session.resume", "user.message")


def record(source: Source, log: Recorder) -> None:
    started = None
    for event in source.records:
        data = event.get("data")
        if event.get("agentId") or attribute(data, "parentToolCallId") or data is None:
            continue  # A sub-agent's.
        match event["type"]:
            case "session.start" | "session.model_change":
                log.model = data.get("newModel") or data.get("selectedModel") or log.model
            case "system.message" if not log.leading:
                log.say("system", data["content"])
            case "user.message":
                log.say("user", data.get("transformedContent") or data["content"])
            case "assistant.message":
                asked = data.get("toolRequests") or ()
                calls = [ToolCall(c["toolCallId"], c["name"], c.get("arguments")) for c in asked]
                log.reply(data.get("content"), calls, thinking=data.get("reasoningText") or "")
            case "tool.execution_complete":
                output = attribute(data, "result", "content") or attribute(data, "error", "message")
                log.result(data["toolCallId"], output, data.get("success") is False)
            case "session.compaction_start":
                started = len(log.items)
            case "session.compaction_complete" if data.get("summaryContent"):
                # The summary is written in the background, and what came meanwhile stays.
                later = range(len(log.items) if started is None else started, len(log.items))
                asked = data.get("trigger") == "manual"
                reason = "the user asked for it" if asked else "the context passed its threshold"
                view = [summary(data["summaryContent"]), *later]
                log.cut(view, reason, data.get("preCompactionTokens"))
                started = None
