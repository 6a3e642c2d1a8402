"""Benchmark runs, which are never compacted: mini-swe-agent, SWE-agent, tau-bench, NeMo Gym."""

import re

from backfold.core.messages import Json
from backfold.transcripts import content
from backfold.transcripts.files import Source
from backfold.transcripts.recorder import Recorder, ToolCall, usage_of
from backfold.transcripts.responses_items import Items
from backfold.wire.base import attribute

NAME = "mini-swe-agent, SWE-agent, tau-bench, NeMo Gym"
_AGENTS = {
    "trajectory_format": "mini-swe-agent",
    "history": "SWE-agent",
    "traj": "tau-bench",
    "responses_create_params": "NeMo Gym",
}
_OPENING = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n")


def recognises(source: Source) -> bool:
    return any(source.first.get(key) for key in _AGENTS)


def record(source: Source, log: Recorder) -> None:
    run = source.only
    key = next(key for key in _AGENTS if run.get(key))
    log.agent = _AGENTS[key]
    if key == "responses_create_params":
        _rollout(log, run[key], run.get("response") or {})
    elif key == "trajectory_format":
        _mini(log, run["messages"])
    else:
        for message in run[key]:
            _add(log, message)


def _add(log: Recorder, message: Json, command: ToolCall | None = None) -> None:
    role, given = message["role"], message.get("content")
    if role == "tool":
        log.result(message.get("tool_call_id") or message["tool_call_ids"][0], given)
    elif role != "assistant":
        log.say("system" if role == "system" else "user", given)
    else:
        response = attribute(message, "extra", "response") or {}
        log.model = response.get("model") or log.model
        calls = [
            ToolCall(call["id"], call["function"]["name"], call["function"].get("arguments"))
            for call in message.get("tool_calls") or ()
        ]
        thoughts = [attribute(c, "message", "reasoning") for c in response.get("choices") or ()]
        cached = "prompt_tokens_details.cached_tokens"
        log.reply(
            given,
            [command] if command else calls,
            thinking=message.get("reasoning_content") or content.text(thoughts),
            usage=usage_of(response.get("usage"), ["prompt_tokens"], "completion_tokens", cached),
        )


def _mini(log: Recorder, messages: list[Json]) -> None:
    """A reply with exactly one shell fence is a call, and the next message its result."""
    command = None
    for number, message in enumerate(messages):
        given = message.get("content")
        if command and message["role"] != "assistant":
            text = content.text(given)
            failed = text.startswith("<returncode>") and not text.startswith("<returncode>0<")
            log.result(command.id, given, failed)
            command = None
            continue
        is_prose = message["role"] == "assistant" and not message.get("tool_calls")
        before, *fences = _OPENING.split(content.text(given) if is_prose else "")
        line, closed, after = fences[0].partition("\n```") if len(fences) == 1 else ("", "", "")
        command = ToolCall(f"call_{number}", "bash", {"command": line.strip()}) if closed else None
        _add(log, {**message, "content": (before + after).strip()} if closed else message, command)


def _rollout(log: Recorder, request: Json, response: Json) -> None:
    log.model = response.get("model") or ""
    log.say("system", request.get("instructions"))
    for tool in content.of_type(request.get("tools"), "function"):
        log.tool(tool["name"], tool.get("description"), tool.get("parameters"))
    items, given = Items(log), request["input"]
    opening = [{"role": "user", "content": given}] if isinstance(given, str) else given
    for item in [*opening, *(response.get("output") or ())]:
        items.add(item)
    items.end_reply()
