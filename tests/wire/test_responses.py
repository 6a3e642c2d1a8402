import pytest
from openai.types.responses import Response

from tests.support.validators import problems
from tests.wire.builders import body_in, compactor_for, output, png, reply, result, sent, user, work

HUGE = output(1, 4_000)
EXIT = {"type": "exit", "exit_code": 2}
SCREEN = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{png(5_000, 5_000)}"}
PAIRS = {
    "custom_tool_call": ({"name": "patch", "input": "*** Begin"}, {"output": HUGE}),
    "apply_patch_call": ({"operation": {"path": "a"}}, {"status": "failed", "output": HUGE}),
    "shell_call": (
        {"action": {"commands": ["make"]}},
        {"output": [{"stdout": HUGE, "stderr": "", "outcome": EXIT}]},
    ),
    "computer_call": ({"actions": [{"type": "screenshot"}]}, {"output": SCREEN}),
}


def ending_with(*items):
    body = body_in("responses", work())
    body["input"] += items
    return body


@pytest.mark.parametrize("kind", PAIRS)
def test_each_kind_of_call_is_shortened_or_answered_in_its_own_shape(kind):
    call, answer = ({"call_id": "c", **fields} for fields in PAIRS[kind])
    call["type"], answer["type"] = kind, f"{kind}_output"
    for ending in ([call, answer], [call]):
        *_, kept, written = sent(ending_with(*ending), "responses")["input"]
        assert kept is call and written["type"] == answer["type"] and written != answer
        if kind == "shell_call" and answer in ending:
            assert written["output"][0]["outcome"] == EXIT


@pytest.mark.parametrize("place", range(1, 6))
def test_an_unknown_item_stays_in_place_anywhere_in_its_step(place):
    step = body_in("responses", [reply("a", "b", thought="Hm."), result("a"), result("b")])["input"]
    step.insert(place, {"type": "weather_report", "sky": "clear"})
    assert sent(ending_with(*step), "responses")["input"][-6:] == step


def test_tools_in_the_input_and_the_providers_compaction_are_never_dropped():
    first, later = (
        {"type": "additional_tools", "role": "developer", "tools": [{"name": n}]} for n in "ab"
    )
    compaction = {"type": "compaction", "encrypted_content": "x" * 900}
    body = ending_with({"type": "compaction_trigger"})
    body["input"][5:5] = [later]
    body["input"][:0] = [first, compaction]
    items = sent(body, "responses")["input"]
    assert items[:2] == [first, compaction] and later in items and items[-1] is body["input"][-1]


def test_reasoning_is_kept_with_its_call_and_the_ids_go_when_it_has_to():
    compactor = compactor_for("responses")
    prepared = compactor.prepare(body_in("responses", work(thought="Hm.")))
    assert [item["type"] for item in prepared.request["input"][1:3]] == [
        "reasoning",
        "function_call",
    ]
    request = compactor.recover(prepared, "bound to a different conversation").request
    assert problems(request, "responses") == []
    assert not any("id" in item for item in request["input"])


@pytest.mark.parametrize("reference", [{"type": "item_reference", "id": "m"}, {"id": "m"}])
def test_an_item_that_only_the_server_can_read_passes_the_request_on(reference):
    body = ending_with(reference, user("Go on."))
    assert compactor_for("responses").prepare(body).request is body


def test_a_string_as_input_and_items_without_a_type():
    short = {"input": "Hi."}
    assert compactor_for("responses").prepare(short).request is short
    for given in (HUGE, [user(HUGE)]):
        assert "job 1" in sent({"input": given}, "responses")["input"][-1]["content"]


def test_the_sdks_objects_serve_as_history_and_as_usage():
    body, compactor = body_in("responses", work(thought="Hm.")), compactor_for("responses")
    response = Response.construct(output=body["input"][-3:-1], usage={"input_tokens": 3_000})
    body["input"][-3:-1] = response.output
    prepared = compactor.prepare(body)
    assert prepared.compacted and prepared.request["input"][-2] is response.output[-1]
    compactor.observe(prepared, response)
    assert compactor.prepare(body).tokens == 3_000
