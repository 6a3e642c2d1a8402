"""Deep Agents' recorded decisions. `docs/policies.md` lists what is not compared, and why."""

from backfold.core.archive import address
from backfold.core.rows import note
from backfold.policies import DeepAgents, Size, ported
from backfold.policies.deepagents.policy import input_budget
from backfold.policies.deepagents.sizes import Scales
from tests.conformance.stage import Stage, assert_digest, cases

SURE_TO_SHRINK = {"head": 4_400, "offload": 2_000}
"""Characters past which a result is longer than its stub, whatever the stub's wording."""


def size_of(given):
    return Size(**(given if isinstance(given, dict) else dict([given])))


def policy_of(settings):
    if settings["build"] == "factory":
        return DeepAgents() if settings["max_input_tokens"] else DeepAgents.without_profile()
    return DeepAgents(
        trigger=tuple(map(size_of, settings["trigger"])),
        keep=size_of(settings["keep"]),
        truncate_trigger=None,
        trim_tokens=settings.get("trim_tokens_to_summarize", 4_000),
    )


def stage_of(case):
    settings, items = case["settings"], [dict(message) for message in case["messages"]]
    for item in items:
        if "thinking" in item:
            thinking = {"type": "thinking", "thinking": item.pop("thinking"), "signature": "sig"}
            item["thinking_blocks"] = [thinking]
    model = "claude" if settings["model_family"] == "anthropic" else "acme"
    output = settings["max_output_tokens"]
    stage = Stage("chat", items, model=model, tools=settings["tools"], max_tokens=output)
    if event := case["prior_event"]:
        summary = note(event["summary_message"], ported.SUMMARY)
        stage.record(event["cutoff_index"], lambda rows: [summary])
    for length, item in enumerate(items[1:]):
        if "usage" in item:
            stage.report(length, item["usage"]["total_tokens"])
    return stage


def ids(rows, situation):
    known = dict.fromkeys(situation.rows, "prior_summary")
    return [
        known.get(row, "summary") if row.index is None else row.source.item["id"] for row in rows
    ]


@cases("deepagents")
def test_decisions(case):
    settings, expected = case["settings"], case["expected"]
    stage, policy = stage_of(case), policy_of(settings)
    limits = settings["max_input_tokens"], settings["max_output_tokens"] or 0
    situation = stage.situation(*limits, cause=settings["mode"])
    scales, rows = Scales(situation), situation.rows

    assert ids(rows, situation) == expected["effective_ids"]
    assert scales.view == expected["message_tokens"]
    assert scales.scaled(scales.view, scales.frame) == expected["tokens"]
    assert expected["input_budget"] in (None, input_budget(situation))
    if settings["mode"] == "auto":
        rows = policy.truncated(situation, scales)
        assert truncations(rows) == expected["truncated_args"]
        assert scales.scaled(scales.each(rows), scales.frame) == expected["tokens_after_truncation"]
    assert bool(policy.pressure(situation, rows, scales)) == expected["triggered"]

    plan = stage.plan(policy, situation, lambda request: case["summary"])
    requests = [ids(sent(plan, situation), situation)]
    if settings["provider_overflows"] and not expected["triggered"]:
        situation = stage.situation(*limits, cause="overflow")
        plan = stage.plan(policy, situation, lambda request: case["summary"])
        requests.append(ids(sent(plan, situation), situation))
    if expected["requests"]:
        assert requests == expected["requests"][: len(requests)]
    check_summary(plan, situation, stage.asked, expected)
    check_clipping(plan, situation, expected)


def sent(plan, situation):
    return (plan and (plan.once or plan.rows)) or situation.rows


def truncations(rows):
    return [
        {"message_id": row.source.item["id"], "call_id": call.id, "key": key, "value": value}
        for row in rows
        for call, original in zip(row.message.calls, row.source.calls, strict=True)
        for key, value in call.arguments.items()
        if value != original.arguments[key]
    ]


def check_summary(plan, situation, asked, expected):
    if not expected["cutoff"]:
        assert not asked
        return
    assert_digest(asked[0].transcript, expected["summary_input"])
    summary, *tail = plan.rows
    assert ids(tail, situation) == expected["kept_ids"]
    assert ids(situation.rows[: expected["cutoff"]], situation) == expected["summarized_ids"]
    assert len(situation.rows) - len(tail) == expected["cutoff"]
    if expected["event"]:
        cutoff = expected["event"]["cutoff_index"]
        assert [row.index for row in tail] == list(range(cutoff, len(situation.history)))
        assert f"{address(situation.history[cutoff - 1])}.md" in summary.message.text


def check_clipping(plan, situation, expected):
    rows, scales = sent(plan, situation), Scales(situation)
    if plan and not expected["requests"]:  # Deep Agents gives up here; the gate would fold.
        count = scales.frame + scales.messages([row.message for row in rows])
        assert count > expected["input_budget"]
        return
    wanted = {each["id"]: each["how"] for each in expected["clipped"]}
    for row in rows:
        if not row.message.results:
            continue
        before, after = row.source.results[0].text, row.message.results[0].text
        how = wanted.get(row.source.item["id"])
        if after == before:  # Deep Agents also "clips" small results, which makes them longer.
            assert how is None or len(before) < SURE_TO_SHRINK[how]
        else:
            assert how == ("head" if after.startswith(before[:4_000]) else "offload")
            assert len(after) < len(before) and address(row.source) in after
