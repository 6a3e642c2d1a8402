"""Codex: a rollout of Responses items, among events for its own interface."""

from backfold.core.checkpoint import Note
from backfold.core.messages import Json
from backfold.transcripts import content
from backfold.transcripts.files import Source
from backfold.transcripts.recorder import Recorder, Shown, summary, usage_of
from backfold.transcripts.responses_items import Items
from backfold.wire.base import attribute, count_at

NAME = "Codex"
SEALED = "[The summary is encrypted or was not saved, so only the provider knows what it holds.]"


def recognises(source: Source) -> bool:
    return "payload" in source.first and source.first.get("type") in (
        "session_meta",
        "response_item",
    )


def record(source: Source, log: Recorder) -> None:
    items, tokens = Items(log), 0
    for line in source.records:
        kind, payload = line["type"], line.get("payload") or {}
        if kind == "response_item":
            items.add(payload)
        elif kind == "session_meta" and not (log.leading or log.items):
            log.say("system", payload.get("base_instructions") or payload.get("instructions"))
        elif kind == "turn_context":
            log.model = payload.get("model") or log.model
        elif kind == "compacted":
            items.end_reply()
            view = _replacement(log, payload)
            sealed = "; its summary cannot be read, so it counts as empty" * (
                summary(SEALED) in view
            )
            log.cut(view, f"reported usage neared the window, or a command{sealed}", tokens)
        elif kind == "event_msg" and payload.get("type") == "token_count":
            last = attribute(payload, "info", "last_token_usage")
            usage = usage_of(last, ["input_tokens"], "output_tokens", "cached_input_tokens")
            items.count(usage)
            tokens = count_at(last, "total_tokens") or tokens
            log.window = count_at(payload, "info", "model_context_window") or log.window
    items.end_reply()


def _replacement(log: Recorder, payload: Json) -> list[Shown]:
    """Codex writes out what it keeps, so each message is traced back by its text."""
    shown = [at for at in log.view if isinstance(at, int) and not log.items[at].get("tool_calls")]
    if payload.get("replacement_history") is None:
        prompts = [at for at in shown if log.items[at]["role"] == "user"]
        return [*prompts, summary(payload.get("message") or SEALED)]
    copies: dict[tuple[str, str], list[int]] = {}
    for at in shown:
        if log.items[at]["role"] != "tool":
            copies.setdefault(_said(log.items[at]), []).append(at)
    leading = set(map(_said, log.leading))
    view: list[Shown] = []
    for item in reversed(payload["replacement_history"]):
        role, text = said = _said(item)
        if copies.get(said):
            view.append(copies[said].pop())
        elif payload.get("message") and payload["message"] in text:
            view.append(summary(text))
        elif role == "system" and text and said not in leading:
            view.append(Note("system", text, "sent afresh"))
        elif role != "system" and text:
            view.append(Note("user" if role == "user" else "assistant", text, "sent afresh"))
    return view[::-1] + ([] if payload.get("message") else [summary(SEALED)])


def _said(item: Json) -> tuple[str, str]:
    role = item.get("role", "")
    return "system" if role == "developer" else role, content.text(item.get("content"))
