"""OpenCode V1: what `opencode export` prints."""

from typing import Any

from backfold.core.checkpoint import Note
from backfold.core.messages import Json
from backfold.core.tokens import Usage
from backfold.transcripts import content
from backfold.transcripts.files import Source
from backfold.transcripts.recorder import CLEARED, Recorder, Shown, ToolCall, summary, usage_of
from backfold.wire.base import attribute, count_at

NAME = "OpenCode"
MARKER = Note("user", "What did we do so far?", "asks for the summary")
_INLINED = ("text/plain", "application/x-directory")


def recognises(source: Source) -> bool:
    messages = source.first.get("messages")
    return isinstance(messages, list) and any(attribute(m, "info", "role") for m in messages[:1])


def record(source: Source, log: Recorder) -> None:
    messages = source.only["messages"]
    prunings = _prunings(messages)
    markers: dict[str, tuple[Json, int]] = {}
    stored: list[Shown] = []
    """Everything in storage order, markers and summaries too: a tail is a slice of this."""
    starts: dict[str, int] = {}
    tokens = 0
    for message in messages:
        info, parts = message["info"], message.get("parts") or []
        _prune(log, prunings, count_at(info, "time", "created"))
        before = len(log.items)
        starts[info["id"]] = len(stored)
        if marks := content.of_type(parts, "compaction"):
            markers[info["id"]] = marks[0], len(stored)
            stored.append(MARKER)
        elif info.get("summary") is True and info.get("parentID") in markers:
            mark, at = markers[info["parentID"]]
            whole = info.get("finish") and not info.get("error")
            texts = [part["text"].strip() for part in content.of_type(parts, "text")]
            stored += [summary(texts, "assistant")] if whole else []
            # A failed summary that has a tail still takes the head out of the view.
            if whole or mark.get("tail_start_id"):
                tail = (
                    stored[starts.get(mark["tail_start_id"], 0) : at]
                    if mark.get("tail_start_id")
                    else []
                )
                log.cut(stored[at:] + tail, _reason(mark, whole), tokens)
        elif info["role"] == "user":
            sent = [p for p in content.of_type(parts, "text", "file") if not p.get("ignored")]
            log.say("user", [part for part in sent if part.get("mime") not in _INLINED])
        else:
            log.model = info.get("modelID") or log.model
            tokens = usage(info).input + usage(info).output or tokens
            _reply(log, info, parts)
        stored += range(before, len(log.items))
    _prune(log, prunings, 2**63)


def usage(info: Json) -> Usage:
    inputs = ("input", "cache.read", "cache.write")
    return usage_of(info.get("tokens"), inputs, "output", "cache.read")


def answer(log: Recorder, call_id: str, state: Json, output: Any) -> None:
    if state["status"] == "completed":
        log.result(call_id, output)
    elif state["status"] == "error":
        error = state.get("error")
        log.result(call_id, attribute(error, "message") or error, True)


def _reply(log: Recorder, info: Json, parts: list[Json]) -> None:
    tools = content.of_type(parts, "tool")
    calls = [ToolCall(part["callID"], part["tool"], part["state"].get("input")) for part in tools]
    texts, thinking = content.of_type(parts, "text"), content.thinking(parts)
    placed = log.reply(texts, calls, thinking=thinking, usage=usage(info))
    for part in tools:
        state = part["state"]
        answer(log, part["callID"], state, [state.get("output"), *(state.get("attachments") or ())])
    for part, position in zip(tools, placed[1:], strict=True):
        log.keyed[part["id"]] = [position]
    if attribute(info, "error", "name") not in (None, "MessageAbortedError"):
        log.unsent.update(placed)


def _prunings(messages: list[Json]) -> list[tuple[int, str]]:
    """When each cleared result was cleared, and its part's id, newest first."""
    tools = (part for m in messages for part in content.of_type(m.get("parts"), "tool"))
    found = ((count_at(part, "state", "time", "compacted"), part["id"]) for part in tools)
    return sorted((pruning for pruning in found if pruning[0]), reverse=True)


def _prune(log: Recorder, prunings: list[tuple[int, str]], now: int) -> None:
    due = []
    while prunings and prunings[-1][0] <= now and prunings[-1][1] in log.keyed:
        due.append(prunings.pop()[1])
    for position in log.positions(due):
        log.amend(position, CLEARED, "pruned as an old result")
    if due:
        log.cut(log.view, "old tool results passed the size that pruning protects")


def _reason(mark: Json, whole: object) -> str:
    reason = "reported usage reached the usable window" if mark.get("auto") else "the user asked"
    reason = "the provider refused the request as too large" if mark.get("overflow") else reason
    return reason if whole else f"{reason}; the summary failed, and the older messages still left"
