"""OpenHands: a folder with one file for each event, or those events in one file."""

import re
from itertools import groupby
from pathlib import Path

from backfold.core.checkpoint import Note
from backfold.core.errors import FormatError
from backfold.core.messages import Json
from backfold.core.tokens import Usage
from backfold.transcripts import content, files
from backfold.transcripts.branches import ancestry
from backfold.transcripts.files import Source
from backfold.transcripts.recorder import Recorder, Shown, ToolCall, summary, usage_of
from backfold.wire.base import attribute, count_at

NAME = "OpenHands"
STATE = "base_state.json"
_EVENT_FILE = re.compile(r"event-(\d+)-.*\.json")
_BOOKKEEPING = ("ConversationStateUpdateEvent", "ConversationErrorEvent")


def read_folder(folder: Path) -> Source | None:
    """The events of a conversation's folder, or of the `events` folder in it."""
    folder = folder / "events" if (folder / "events").is_dir() else folder
    named = (_EVENT_FILE.fullmatch(path.name) for path in folder.iterdir())
    paths = [folder / match[0] for match in sorted(filter(None, named), key=lambda m: int(m[1]))]
    files.check_size(sum(path.stat().st_size for path in paths))
    source = Source([], folder)
    for path in paths:
        try:
            source.records.append(files.beside(path))
        except FormatError:
            if path is not paths[-1]:
                raise
            source.notes.append("The newest event is unfinished and was left out.")
    return source if source.records else None


def recognises(source: Source) -> bool:
    return str(source.first.get("kind")).endswith("Event") and "source" in source.first


def record(source: Source, log: Recorder) -> None:
    folder = source.path
    state = files.beside(folder.resolve().parent / STATE) if folder and folder.is_dir() else {}
    log.model = attribute(state, "agent", "llm", "model") or ""
    log.window = count_at(state, "agent", "llm", "max_input_tokens")
    usages = _usages(state)
    view: list[str] = []
    """Offsets count events, and a reply is one event for each call."""
    notes: dict[str, Note] = {}
    requested = False
    for _, group in groupby(_branch(source.records, state), _batch):
        events = list(group)
        event = events[0]
        if event["kind"] == "Condensation":
            reason = _reason(len(view), requested, attribute(state, "agent", "condenser"))
            view, requested = _condensed(view, event, notes), False
            shown: list[Shown] = []
            for key in view:
                shown += [notes[key]] if key in notes else log.positions([key])
            log.cut(dict.fromkeys(shown), reason)
        elif event["kind"] == "CondensationRequest":
            requested = True
        elif _add(log, events, usages.get(event.get("llm_response_id"))):
            view += (each["id"] for each in events)


def _branch(events: list[Json], state: Json) -> list[Json]:
    numbers = {event["id"]: number for number, event in enumerate(events)}

    def parent(number: int) -> int | None:
        named = events[number].get("parent_id")
        return numbers.get(named) if named else number - 1 if number else None

    said = [number for number, event in enumerate(events) if event["kind"] not in _BOOKKEEPING]
    last = said[-1] if said and not state.get("head_is_empty") else None
    return [events[n] for n in ancestry(numbers.get(state.get("leaf_event_id"), last), parent)]


def _batch(event: Json) -> object:
    return (event["kind"] == "ActionEvent" and event.get("llm_response_id")) or event["id"]


def _add(log: Recorder, events: list[Json], usage: Usage | None) -> bool:
    """Whether the model sees events of this kind."""
    event, key = events[0], events[0]["id"]
    extra = event.get("extended_content") or []
    match event["kind"]:
        case "SystemPromptEvent":
            log.say("system", [event["system_prompt"], event.get("dynamic_context")], key)
        case "MessageEvent" if (message := event["llm_message"])["role"] == "assistant":
            log.reply(message["content"], thinking=_thinking(message), usage=usage, key=key)
        case "MessageEvent":
            log.say("user", [*event["llm_message"]["content"], *extra], key)
        case "ActionEvent":
            asked = [each["tool_call"] for each in events]
            calls = [ToolCall(call["id"], call["name"], call.get("arguments")) for call in asked]
            log.reply(event.get("thought"), calls, thinking=_thinking(event), usage=usage, key=key)
        case "ObservationEvent":
            seen = event["observation"]
            output = [*(seen.get("content") or ()), *extra]
            log.result(event["tool_call_id"], output, seen.get("is_error"), key)
        case "UserRejectObservation":
            refusal = f"Action rejected: {event.get('rejection_reason')}"
            log.result(event["tool_call_id"], refusal, True, key)
        case "AgentErrorEvent":
            log.result(event["tool_call_id"], event.get("error"), True, key)
        case _:
            return False
    return True


def _thinking(holder: Json) -> str:
    return holder.get("reasoning_content") or content.thinking(holder.get("thinking_blocks"))


def _condensed(view: list[str], event: Json, notes: dict[str, Note]) -> list[str]:
    forgotten = set(event.get("forgotten_event_ids") or ())
    left = [key for key in view if key not in forgotten]
    if event.get("summary") is not None and event.get("summary_offset") is not None:
        notes[key := f"{event['id']}-summary"] = summary(event["summary"])
        left.insert(min(event["summary_offset"], len(left)), key)
    return left


def _reason(events: int, requested: bool, condenser: object) -> str:
    if requested:
        return "a request for condensation, from the user or after an overflow"
    if 0 < (most := count_at(condenser, "max_size")) < events:
        return f"its view held {events:,} events, and the limit is {most:,}"
    return "its count of tokens passed the limit" if most else "too many events or tokens"


def _usages(state: Json) -> dict[object, Usage]:
    metrics = attribute(state, "stats", "usage_to_metrics") or {}
    return {
        each.get("response_id") or "": usage_of(
            each, ["prompt_tokens"], "completion_tokens", "cache_read_tokens"
        )
        for model in metrics.values()
        for each in model.get("token_usages") or ()
    }
