"""Cline's recorded decisions. `docs/policies.md` lists what is not compared, and why."""

import json
import re
from itertools import groupby

import pytest

from backfold.core.checkpoint import spliced
from backfold.core.messages import Call, Opaque, Text
from backfold.core.rows import Row, note
from backfold.policies import Cline, ClineBasic, javascript, ported
from backfold.policies.cline import agentic
from backfold.policies.cline import policy as cline
from backfold.policies.cline.entries import NOTICE, entries_of, total
from backfold.summarizers import Reply
from tests.conformance.stage import Stage, assert_digest, cases, failing

CAUSES = {"auto": "auto", "manual": "manual", "overflow_recovery": "overflow"}
NOTICE_LISTS = re.compile(
    r"<SYSTEM_NOTICE>\n.*?\nFiles read:\n(?P<read>.*?)\n\nFiles edited:\n(?P<edited>.*?)"
    r"\n\nCommands ran:\n(?P<commands>.*?)(\n\nYour recent responses:\n(?P<responses>.*))?"
    r"</SYSTEM_NOTICE>",
    re.DOTALL,
)


def transcript(messages):
    """Cline's own messages, which are in Anthropic's format."""
    for is_tool, run in groupby(messages, key=lambda message: message["role"] == "tool"):
        run = list(run)
        if is_tool:
            results = [
                {"type": "tool_result", "tool_use_id": m["tool_call_id"], "content": m["content"]}
                for m in run
            ]
            yield {"id": run[0]["id"], "role": "user", "content": results}
        else:
            yield from ({"id": m["id"], "role": m["role"], "content": blocks(m)} for m in run)


def blocks(message):
    content = []
    if "thinking" in message:
        content.append({"type": "thinking", "thinking": message["thinking"], "signature": "sig"})
    content += [{"type": "text", "text": message["content"]}] if message["content"] else []
    content += ({"type": "file", **file} for file in message.get("files", ()))
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        content.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return content


def stage_of(case):
    system, *messages = case["messages"]
    settings, sidecar, items = case["settings"], case["prior_sidecar"], list(transcript(messages))
    fields = {"tools": settings["tools"], "max_tokens": settings["model_max_tokens"]}
    if sidecar:
        stored = {message.get("id"): message for message in sidecar["messages"]}
        for item in items:
            if case["expected"]["sidecar_valid"] and "metadata" in stored.get(item["id"], {}):
                item["metadata"] = stored[item["id"]]["metadata"]
    stage = Stage("anthropic", items, system=system["content"], **fields)
    if sidecar:
        restore(stage, sidecar, case["expected"]["sidecar_valid"])
    if usage := settings["previous_request_input_tokens"]:
        stage.report(len(items) - 1, usage)
    return stage


def restore(stage, sidecar, valid):
    """A stale sidecar was made for a past that has been edited since; the engine must notice."""
    items, length = stage.items, sidecar["source_message_count"]
    if not valid:
        stage.items = [{**items[0], "content": "as it was before the edit"}, *items[1:]]
    history = stage.situation(length=length).history
    by_id = {message.item["id"]: Row(message, index) for index, message in enumerate(history)}
    rows, state = [], {}
    for message in sidecar["messages"]:
        metadata = message.get("metadata", {})
        if metadata.get("kind") == "compaction_summary":
            rows.append(spliced(message, stage.compactor.engine.wire.read, ported.SUMMARY))
            state["summary"] = metadata["summary"]
            continue
        row = by_id[message["id"]]
        thinks = any(block["type"] == "thinking" for block in message["content"])
        rows.append(row if thinks else row.without_reasoning())
        added = message["content"][len(row.message.parts) + thinks :]
        rows += (note(block["text"], NOTICE) for block in added)
        if metadata.get("compaction") == "preserved":
            state["frozen_before"] = length
    stage.record(length, lambda _: rows, **state)
    stage.items = items


def entry_id(entry):
    return "summary" if entry.kind == "summary" else entry.rows[0].source.item["id"]


def described(part):
    if isinstance(part, Call):
        return {"type": "tool_use", "id": part.id}
    if isinstance(part, Opaque):
        return {"type": part.kind, "chars": javascript.length(json.loads(part.text)["content"])}
    if lists := NOTICE_LISTS.fullmatch(part.text):
        return {"type": "notice", **{k: v or "" for k, v in lists.groupdict().items()}}
    block = {"type": "text" if isinstance(part, Text) else "tool_result"}
    if mark := re.search(r"\.\.\.\[truncated (\d+) chars\]$", part.text):
        block["truncated"] = int(mark[1])
    return {**block, "chars": javascript.length(part.text)}


def recorded(block):
    if block["type"] != "notice":
        return block
    lists = {key: "\n".join(block[key]) for key in ("read", "edited", "commands")}
    return {**block, **lists, "responses": "\n---\n".join(block["responses"])}


@cases("cline")
def test_decisions(case, monkeypatch):
    settings, expected, stage = case["settings"], case["expected"], stage_of(case)
    limit, keep = settings["max_input_tokens"], settings["preserve_recent_tokens"] or 20_000
    policy = ClineBasic(max_input_tokens=limit)
    if settings["strategy"] == "agentic":
        policy = Cline(max_input_tokens=limit, preserve_recent_tokens=keep)
    situation = stage.situation(settings["context_window"], cause=CAUSES[settings["mode"]])
    gauge, entries = policy.gauge(situation), cline.view_entries(situation)
    target, trigger = policy.targets(situation, gauge, entries)

    assert (situation.checkpoint is not None) == bool(expected["sidecar_valid"])
    assert list(map(entry_id, entries)) == expected["view_ids"]
    assert [entry.tokens for entry in entries] == expected["message_tokens"]
    assert gauge.request == expected["request_tokens"]
    assert max(0, gauge.request - total(entries)) == expected["overhead_tokens"]
    assert gauge.trigger == pytest.approx(expected["trigger_tokens"])
    assert trigger == expected["message_trigger_tokens"]
    assert (policy.plan(situation) is not None) == expected["triggered"]
    assert target == expected["message_target_tokens"] or not expected["triggered"]

    overhead = expected["summary_prompt_overhead_tokens"]
    monkeypatch.setattr(cline, "prompt_tokens", lambda request: overhead)
    summarizer = {
        "ok": lambda request: case["summary"],
        "throws": failing,
        "empty": lambda request: "",
        "length_stopped": lambda request: Reply(case["summary"], "length"),
    }[settings["summarizer"]]
    plan = stage.plan(policy, situation, summarizer)

    assert len(stage.asked) == expected["summarizer_calls"]
    for request in stage.asked:
        assert_digest(request.transcript, expected["summary_input"])
        assert agentic.cut_index(entries, min(keep, target)) == expected["cut_index"]
    if stage.asked and settings["summarizer"] in ("empty", "length_stopped"):
        assert plan.reason.startswith("basic")  # Cline gives up, or commits half a summary.
    elif expected["result"] is None:
        assert plan is None
    else:
        check_result(plan, entries, expected)


def check_result(plan, before, expected):
    basic = expected["executed"] == "basic"
    assert plan.reason.startswith("basic") == basic
    assert ("over the budget" in plan.reason) == (expected["budget_status"] == "failed")
    entries = entries_of(plan.rows, plan.state.get("frozen_before", 0))
    if basic and before[0].kind == "summary":  # Cline loses its summary here.
        assert entries.pop(0).rows == before[0].rows
    assert list(map(entry_id, entries)) == [message["id"] for message in expected["result"]]
    for entry, message in zip(entries, expected["result"], strict=True):
        thinking = [
            {"type": "thinking", "chars": javascript.length(block.text)}
            for row in entry.rows
            for block in row.message.reasoning
        ]
        assert [*thinking, *map(described, entry.parts)] == list(map(recorded, message["blocks"]))
        metadata = message.get("metadata", {})
        assert (entry.frozen and entry.kind != "prompt") == ("compaction" in metadata)
        assert entry.kind != "summary" or plan.state["summary"] == metadata["summary"]
