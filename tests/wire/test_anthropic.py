import pytest
from anthropic.types import Message

from tests.support.validators import bound_signature, problems
from tests.wire.builders import (
    body_in,
    compactor_for,
    image,
    output,
    png,
    reply,
    result,
    sent,
    user,
    work,
)

MARK = {"cache_control": {"type": "ephemeral"}}


def blocks(request, *kinds):
    return [b for m in request["messages"] for b in m["content"] if b["type"] in kinds]


def think_and_work(compactor, body, count):
    """Goes on for `count` steps with a model that binds its thinking; yields each step."""
    for n in range(len(body["messages"]), len(body["messages"]) + count):
        prepared = compactor.prepare(body)
        yield prepared
        call, answer = body_in("anthropic", [reply(f"t{n}"), result(f"t{n}", output(n))])[
            "messages"
        ]
        signature = bound_signature(prepared.request)
        call["content"].insert(0, {"type": "thinking", "thinking": "", "signature": signature})
        body["messages"] += [call, answer]


def test_bound_thinking_is_stripped_at_a_cut_stays_stripped_and_later_blocks_are_kept():
    body = body_in("anthropic", work(0), model="claude-opus-5-5")
    cuts = since = 0
    for prepared in think_and_work(compactor_for("anthropic"), body, 40):
        cuts, since = cuts + prepared.compacted, 0 if prepared.compacted else since
        assert problems(prepared.request, "anthropic") == []
        assert len(blocks(prepared.request, "thinking")) == since
        since += 1
    assert cuts >= 3


def test_a_model_wrongly_taken_to_be_unbound_is_recovered():
    compactor, body = compactor_for("anthropic"), body_in("anthropic", work(0))
    prepared = next(p for p in think_and_work(compactor, body, 40) if p.compacted)
    (refusal,) = problems(prepared.request, "anthropic")
    assert problems(compactor.recover(prepared, refusal).request, "anthropic") == []
    assert problems(compactor.prepare(body).request, "anthropic") == []


@pytest.mark.parametrize(
    "fields",
    [
        {"model": "claude-sonnet-4-6"},
        {
            "model": "claude-opus-5-5",
            "thinking": {"block_binding": {"prefix_mismatch_behavior": "drop_block"}},
        },
    ],
)
def test_thinking_that_a_cut_does_not_invalidate_is_kept(fields):
    request = sent(body_in("anthropic", work(thought="Hm."), **fields), "anthropic")
    assert len(blocks(request, "thinking")) == len(blocks(request, "tool_use")) > 0


def test_in_manual_mode_the_open_turn_still_begins_with_its_thinking():
    history = work()
    history[2]["reasoning_content"] = "The plan."
    manual = {"model": "claude-sonnet-4-5", "thinking": {"type": "enabled", "budget_tokens": 1024}}
    request = sent(body_in("anthropic", history, **manual), "anthropic")
    assert [block["thinking"] for block in blocks(request, "thinking")] == ["The plan."]


def test_a_moving_cache_mark_is_no_edit_and_goes_out_where_the_caller_put_it():
    compactor = compactor_for("anthropic")
    for n, ending in enumerate(([], [reply(text="Done."), user("Next.")])):
        body = body_in(
            "anthropic", [*work(), reply("big"), result("big", output(1, 4_000)), *ending]
        )
        body["messages"][-1]["content"][-1] |= MARK
        prepared = compactor.prepare(body)
        assert prepared.compacted == (n == 0)
        marked = [
            b for b in blocks(prepared.request, "text", "tool_result") if "cache_control" in b
        ]
        assert marked == prepared.request["messages"][-1]["content"][-1:]


@pytest.mark.parametrize("others", [0, 4])
def test_a_mark_on_a_dropped_message_moves_to_the_fold_while_there_is_room(others):
    compactor, body = compactor_for("anthropic"), body_in("anthropic", work())
    body["messages"][0]["content"][0] |= MARK
    sent(body, "anthropic", compactor)
    body["system"] = [{"type": "text", "text": "Be brief.", **MARK}] * others
    fold = sent(body, "anthropic", compactor)["messages"][0]
    assert ("cache_control" in fold["content"][0]) == (not others)


def test_a_cut_never_parts_a_server_tool_from_its_late_result():
    body = body_in(
        "anthropic", [*work(), reply("a"), result("a", output(1, 200)), reply("b"), result("b")]
    )
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    body["messages"][-4]["content"].insert(0, search)
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    body["messages"][-2]["content"].insert(0, found)
    assert blocks(sent(body, "anthropic"), search["type"], found["type"]) == [search, found]


def test_a_cut_never_parts_a_call_from_the_program_that_made_it():
    body = body_in(
        "anthropic", [*work(), reply("a"), result("a", output(1, 200)), reply("b"), result("b")]
    )
    program = {"type": "server_tool_use", "id": "s", "name": "code_execution", "input": {}}
    body["messages"][-4]["content"].insert(0, program)
    body["messages"][-2]["content"][0]["caller"] = {
        "type": "code_execution_20260120",
        "tool_id": "s",
    }
    assert blocks(sent(body, "anthropic"), "server_tool_use") == [program]


def test_the_providers_compaction_stays_first_and_added_tools_stay_defined():
    body = body_in("anthropic", work())
    compaction = {"type": "compaction", "content": "Earlier work.", "signature": "c2ln"}
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "deploy"}}
    body["messages"].insert(3, {"role": "system", "content": [addition]})
    body["messages"].insert(0, {"role": "assistant", "content": [compaction]})
    request = sent(body, "anthropic")
    assert blocks(request, "compaction", "tool_addition") == [compaction, addition]


def test_blank_text_and_text_before_a_result_are_mended():
    body = body_in("anthropic", [*work(), reply("a", text=" \n"), result("a")])
    body["messages"][-1]["content"].insert(0, {"type": "text", "text": "Also this."})
    assert sent(body, "anthropic")["messages"][-1]["content"][-1]["text"] == "Also this."


@pytest.mark.parametrize(("side", "changed"), [(1_900, False), (2_100, True)])
def test_over_twenty_images_may_not_be_large(side, changed):
    body = body_in("anthropic", [user([image(png(side, 30 + n)) for n in range(21)])])
    prepared = compactor_for("anthropic", 100_000).prepare(body)
    assert prepared.changed == changed == (len(blocks(prepared.request, "image")) <= 20)


def test_the_sdks_objects_serve_as_history_and_as_usage():
    body, compactor = (
        body_in("anthropic", work(thought="Hm."), model="claude-opus-5-5"),
        compactor_for("anthropic"),
    )
    usage = {"input_tokens": 3_000, "output_tokens": 9}
    response = Message.construct(content=body["messages"][-2]["content"], usage=usage)
    expected = sent(body, "anthropic")
    body["messages"][-2]["content"] = response.content
    prepared = compactor.prepare(body)
    assert prepared.request == expected
    compactor.observe(prepared, response)
    assert compactor.prepare(body).tokens == 3_000


def test_usage_that_does_not_describe_the_body_is_not_learnt():
    compactor, body = compactor_for("anthropic"), body_in("anthropic", work(6))
    passes = [{"type": "message", "input_tokens": 3_100}, {"type": "compaction", "input_tokens": 9}]
    compactor.observe(
        compactor.prepare(body), {"usage": {"input_tokens": 9_000, "iterations": passes}}
    )
    assert compactor.prepare(body).tokens == 3_100
    body["context_management"] = {"edits": [{"type": "clear_tool_uses_20250919"}]}
    compactor.observe(compactor.prepare(body), {"usage": {"input_tokens": 2_000}})
    assert compactor.prepare(body).tokens == 3_100
