"""OpenCode's recorded decisions. `docs/policies.md` lists what is not compared, and why."""

import json
from dataclasses import replace
from itertools import groupby

import pytest

from backfold import SummaryError
from backfold.core.rows import kept, note
from backfold.policies import OpenCodeV1, OpenCodeV2, javascript, ported
from backfold.policies.opencode import steps, v1, v2
from backfold.summarizers import Reply
from tests.conformance.stage import Stage, assert_digest, cases, failing, load

BLANK = {"role": "user", "content": []}
THEIR_MARKER = "What did we do so far?"


def text(value):
    return [{"type": "text", "text": value}] if value else []


def image(url):
    return {"type": "image", "source": {"type": "url", "url": url}}


def thinking(value):
    return {"type": "thinking", "thinking": value, "signature": "sig"}


def exchange(id, name, arguments, state, output):
    """A call's block, and its result's block if there is one."""
    call = {"type": "tool_use", "id": id, "name": name, "input": arguments}
    result = {"type": "tool_result", "tool_use_id": id, "content": output}
    if state["status"] == "error":
        result["is_error"] = True
    return call, [result] if state["status"] in ("completed", "error") else []


def items_of(stored):
    """Wire items for OpenCode's `(id, role, blocks, results, what no request carries)`."""
    items = []
    for id, role, blocks, results, own in stored:
        if items and role == items[-1]["role"] == "assistant":
            items.append(BLANK)  # In OpenCode these are two replies, and not two halves of one.
        items.append({"role": role, "content": blocks, "stored": id, **own})
        items += [{"role": "user", "content": results, "stored": id}] if results else []
    return items


@pytest.fixture(autouse=True)
def _feed_in_what_no_request_carries(monkeypatch):
    """File names, half-streamed input, OpenCode's own kinds of row, and rows it never sends."""
    request_chars, serialized = steps.request_chars, steps.serialized

    def chars(step):
        item = step[0].source.item or {}
        names = sum(len(f',"filename":"{name}"') for name in item.get("names", ()) if name)
        names -= len("assistant") - len("user") if item.get("marker") else 0
        return 0 if item.get("unsent") else request_chars(step) + names

    def written(step):
        item, lines = step[0].source.item or {}, serialized(step)
        for name in item.get("names", ()):
            lines = lines.replace(": file]", f": {name or 'file'}\0]", 1)
        for partial in item.get("partial", ()):
            lines = lines.replace(f"({json.dumps(partial)})", f"({partial})")
        return item.get("written", lines.replace("\0]", "]"))

    monkeypatch.setattr(steps, "request_chars", chars)
    monkeypatch.setattr(steps, "serialized", written)


def v1_message(message):
    info, blocks, results, own = message["info"], [], [], {"names": []}
    for part in message["parts"]:
        if part["type"] == "text" and not part.get("ignored"):
            blocks += text(part["text"])
        elif part["type"] == "reasoning":
            blocks.append(thinking(part["text"]))
        elif part["type"] == "file":
            blocks.append(image(part["url"]))
            own["names"].append(part.get("filename"))
        elif part["type"] == "tool":
            state = part["state"]
            output = state.get("output", state.get("error"))
            output = v1.CLEARED if state.get("time", {}).get("compacted") else output
            call, result = exchange(part["callID"], part["tool"], state["input"], state, output)
            blocks, results = [*blocks, call], results + result
        elif part["type"] == "compaction":  # The request for a summary that failed.
            return info["id"], "assistant", text(THEIR_MARKER), [], {"written": "", "marker": True}
    if error := info.get("error"):
        said_something = any(block["type"] != "thinking" for block in blocks)
        own["unsent"] = not (error["name"] == "MessageAbortedError" and said_something)
    return info["id"], info["role"], blocks, results, own


def v1_stage(messages):
    """Completed checkpoints are recorded as cuts; the other messages are the history."""
    summaries = {
        m["info"]["parentID"]: m
        for m in messages
        if m["info"].get("summary") is True and "error" not in m["info"]
    }
    stored, cuts = [], []
    for message in messages:
        if summary := summaries.get(message["info"]["id"]):
            said = "\n\n".join(p["text"].strip() for p in summary["parts"] if p["type"] == "text")
            cuts.append((len(items_of(stored)), message["parts"][0].get("tail_start_id"), said))
        elif message not in summaries.values():
            stored.append(v1_message(message))
    stage = Stage("anthropic", items_of(stored))
    for length, tail_id, said in cuts:
        history = stage.situation(length=length).history
        start = next(
            (n for n, m in enumerate(history) if m.item.get("stored", 0) == tail_id), length
        )
        rows = [note(v1.RECAP, v1.MARKER), note(said, ported.SUMMARY, "assistant")]
        rows += kept(history, start)
        stage.record(length, lambda _, rows=rows: rows, summarized_at=length)
    return stage


def v1_policy(case):
    return OpenCodeV1(**case["config"], input_limit=case.get("limit", {}).get("input"))


def limits(case):
    return case["limit"]["context"], case["limit"]["output"]


def ids(rows):
    found = ((row.source.item or {}).get("stored") for row in rows)
    return [id for id, _ in groupby(found) if id]


@cases("opencode", "v1.compact")
def test_v1_compaction(case):
    expected, stage, policy = case["expected"], v1_stage(case["messages"]), v1_policy(case)
    situation = stage.situation(*limits(case), cause="manual")
    history = set(ids(kept(situation.history)))
    assert ids(situation.rows) == [id for id in expected["viewIds"] if id in history]
    candidates = ported.grouped([row for row in situation.rows if row.index is not None])
    chars = {ids(step)[0]: steps.request_chars(step) for step in candidates if ids(step)}
    assert chars == expected["modelChars"]
    assert policy.tail_budget(situation) == expected["budget"]

    plan = stage.plan(policy, situation, lambda request: "SUMMARY")
    (request,), tail = stage.asked, ids(plan.rows)
    assert [id for id in chars if id not in tail] == expected["headIds"]
    assert tail[:1] == [id for id in [expected["tailStartId"]] if id]
    assert_digest(request.transcript, expected["conversation"])
    assert request.max_output == expected["maxTokens"]
    assert tail == [id for id in expected["afterViewIds"] if id in history]
    assert [row.message.text for row in plan.rows[:2]] == [v1.RECAP, "SUMMARY"]

    previous = ported.previous_summary(situation)
    assert (previous is None) == ("<prior-summary>" not in request.after)
    checkpoints_in_view = (len(expected["viewIds"]) - len(chars)) // 2
    if checkpoints_in_view < 2:  # With two, OpenCode passes on the older and loses the newer.
        assert previous == expected["previousSummary"]


@cases("opencode", "v1.prune")
def test_v1_pruning(case):
    stage = v1_stage(case["messages"])
    stage.items.append({"role": "user", "content": "The run has ended, and this starts the next."})
    plan = stage.plan(v1_policy(case), stage.situation(), failing)
    parts = {p["callID"]: p["id"] for m in case["messages"] for p in m["parts"] if "callID" in p}
    cleared = [
        parts[now.call_id]
        for row in (plan.rows if plan else ())
        for now, before in zip(row.message.results, row.source.results, strict=True)
        if now.text == v1.CLEARED != before.text
    ]
    assert cleared == case["expected"]["newlyClearedPartIds"]


@cases("opencode", "v1.overflow")
def test_v1_trigger(case):
    for row in (row for row in case["rows"] if row["limit"]["context"]):
        stage = Stage("anthropic", [{"role": r, "content": "Hi"} for r in ("user", "assistant")])
        tokens, policy = row["tokens"], v1_policy(row)
        total = tokens["input"] + tokens["output"] + sum(tokens["cache"].values())
        stage.report(1, tokens.get("total") or total)
        situation = stage.situation(*limits(row))
        assert row["expected"] == {
            "usable": policy.usable(situation),
            "overflow": bool(policy.trigger(situation, situation.rows)),
            "tailBudget": policy.tail_budget(situation),
        }


@cases("opencode", "v1.flow")
def test_v1_flow_up_to_the_first_summary(case):
    expected, first, answer = case["expected"], *[*case["replies"], {}][:2]
    new = [{"info": {"id": "new0", "role": "user"}, "parts": case["prompts"][0]}]
    refused = first.get("overflow", False)
    if not refused:
        parts = [{"type": "text", "text": "REPLY"}]
        new.append({"info": {"id": "new1", "role": "assistant"}, "parts": parts})
    stage = v1_stage(case["messages"] + new)
    if not refused:
        stage.report(len(stage.items) - 1, first["inputTokens"])
    situation = stage.situation(*limits(case), cause="overflow" if refused else "auto")
    reply = Reply(answer.get("text", "SUMMARY"), answer.get("finish", "stop"))
    plan = stage.plan(
        v1_policy(case), situation, failing if "status" in answer else lambda _: reply
    )

    summaries = [each for each in expected["requests"] if each["type"] == "summary"]
    assert len(stage.asked) == min(1, len(summaries))
    if not summaries:
        assert plan is None
        return
    opening = situation.history[0].text
    assert (opening in stage.asked[0].transcript) == summaries[0]["hasFirstUserText"]
    if answer:  # OpenCode stops, or commits an empty or cut-off summary, or drops the head.
        assert isinstance(plan, SummaryError)
        return
    marker, _, after = expected["appended"][2:5]
    tail_start = marker["parts"][0]["tail_start_id"]
    order = ids(kept(situation.history))
    assert ids(plan.rows) == (order[order.index(tail_start) :] if tail_start else [])
    last = plan.rows[-1].message
    if after["parts"][0].get("continuation"):
        assert last.text.endswith(v1.CONTINUE)
        assert sum(len(row.message.media) for row in plan.rows) == expected["requests"][2]["images"]
    else:  # OpenCode sends the refused attachments again, beside the replay.
        prompt, attachment = (part["text"] for part in after["parts"])
        assert last.text == f"{prompt}\n{attachment.rpartition(': ')[0]}: file]"
        assert not any(row.message.media for row in plan.rows)


def v2_message(message):
    kind, blocks, results, own = message["type"], [], [], {}
    for part in message.get("content", ()):
        if part["type"] == "tool":
            state = part["state"]
            pieces = (piece.get("text") or attached(piece) for piece in state.get("content", ()))
            output = state["error"]["message"] if "error" in state else "\n".join(pieces)
            if isinstance(state["input"], str):
                own.setdefault("partial", []).append(state["input"])
            call, result = exchange(part["id"], part["name"], state["input"], state, output)
            blocks, results = [*blocks, call], results + result
        else:
            blocks += (
                [thinking(part["text"])] if part["type"] == "reasoning" else text(part["text"])
            )
    if kind in ("user", "system"):
        files = message.get("files", ())
        blocks = text(message["text"]) + [image(f"data:{file['mime']};base64,") for file in files]
        own["names"] = [file.get("name", file["uri"]) for file in files]
    elif kind == "synthetic":
        own["written"] = f"[Synthetic context]: {message['text']}"
    elif kind == "shell":
        output = message["output"]
        more = "\n[truncated]" if javascript.length(output) > 2_000 else ""
        own["written"] = f"[Shell]: {message['command']}\n{javascript.head(output, 2_000)}{more}"
    return message["id"], kind if kind in ("assistant", "system") else "user", blocks, results, own


def attached(piece):
    return f"[Attached {': '.join(piece[key] for key in ('mime', 'name') if key in piece)}]"


@cases("opencode", "v2.compact")
def test_v2_compaction(case, monkeypatch):
    expected, config = case["expected"], case["config"]
    stage = Stage("anthropic", items_of(map(v2_message, case["messages"])))
    for message in (each for each in case["messages"] if each["type"] == "compaction"):
        state = {key: message[key] for key in ("summary", "recent")}
        length = [item.get("stored") for item in stage.items].index(message["id"]) + 1
        stage.record(length, lambda rows: [*rows[:-1], note("checkpoint", ported.SUMMARY)], **state)
    situation = stage.situation(*limits(case), cause=case["entry"])
    texts = [steps.serialized(step) for step in ported.grouped(situation.rows) if ids(step)]
    sizes = [steps.estimate(javascript.length(each)) for each in texts]
    assert [*filter(None, sizes)] == [*filter(None, expected["serializedTokens"])]

    monkeypatch.setattr(v2, "request_tokens", lambda situation: case["requestTokens"])
    policy = OpenCodeV2(**{key: config[key] for key in ("auto", "buffer") if key in config})
    policy = replace(policy, keep_tokens=config.get("keep", {}).get("tokens", policy.keep_tokens))
    fails = any(event["type"] == "error" for event in case["reply"])
    reply = "".join(event.get("text", "") for event in case["reply"])
    plan = stage.plan(policy, situation, failing if fails else lambda request: reply)

    assert len(stage.asked) == bool(expected["request"])
    for request in stage.asked:
        assert_digest(request.transcript, expected["request"]["conversation"])
        assert request.max_output == expected["request"]["maxTokens"]
        assert ported.previous_summary(situation) == expected["request"]["previousSummary"]
    if not expected["compacted"]:
        assert isinstance(plan, SummaryError) if stage.asked else plan is None
        return
    assert plan.state["summary"] == expected["checkpoint"]["summary"]
    assert_digest(plan.state["recent"], expected["checkpoint"]["recent"])
    (checkpoint,) = (row.message for row in plan.rows if row.message.role != "system")
    assert checkpoint.role == "user"
    assert ported.tagged("summary", plan.state["summary"]) in checkpoint.text
    assert ported.tagged("recent-context", plan.state["recent"]) in checkpoint.text


def test_every_kind_of_vector_is_run():
    kinds = {case["kind"] for case in load("opencode")}
    assert kinds <= {"v1.compact", "v1.prune", "v1.overflow", "v1.flow", "v2.compact"}
