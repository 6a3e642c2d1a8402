import base64
import json

import pytest

from tests.wire.builders import body_in, compactor_for, output, reply, result, sent, user, work


def test_a_servers_own_fields_go_back_on_every_kept_reply():
    history = work(thought="Hm.")
    history += [reply("a", "a", thought="Hm."), result("a"), result("a")]  # One id is replaced.
    history[-3]["tool_calls"][1]["extra_content"] = {"google": {"thought_signature": "c2ln"}}
    replies = [m for m in sent(body_in("chat", history), "chat")["messages"] if "tool_calls" in m]
    assert {message["reasoning_content"] for message in replies} == {"Hm."}
    call = replies[-1]["tool_calls"][1]
    assert "extra_content" in call and len(call["id"]) == 9 and call["id"].isalnum()


@pytest.mark.parametrize(
    ("model", "kept"), [("anthropic/claude-opus-5.5", False), ("openai/gpt-5.5", True)]
)
def test_through_a_gateway_signed_reasoning_follows_the_model_behind_it(model, kept):
    history = work()
    history[-2]["reasoning_details"] = [
        {"type": "reasoning.text", "text": "Hm.", "signature": "c2ln"}
    ]
    request = sent(body_in("chat", history, model=model), "chat")
    assert ("reasoning_details" in request["messages"][-2]) == kept


def test_roles_alternate_for_templates_that_insist():
    history = [*work(), reply(text=output(1, 400)), user("Next."), reply(), user("Well?")]
    roles = " ".join(m["role"] for m in sent(body_in("chat", history), "chat")["messages"])
    assert roles.startswith("system user") and "user user" not in roles


def test_custom_calls_legacy_functions_and_an_empty_list_of_calls():
    custom = {"id": "p", "type": "custom", "custom": {"name": "patch", "input": "*** Begin"}}
    ending = [
        {"role": "assistant", "content": None, "tool_calls": [custom]},
        result("p"),
        {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{"}},
        {"role": "function", "name": "f", "content": "ok"},
    ]
    history = [
        *work(),
        *ending,
        {"role": "assistant", "content": "Done.", "tool_calls": []},
        user("Hi."),
    ]
    assert sent(body_in("chat", history), "chat")["messages"][-6:-2] == ending


def test_arguments_written_out_again_are_no_edit():
    compactor, history = compactor_for("chat"), work()
    assert compactor.prepare(body_in("chat", history)).compacted
    history[2]["tool_calls"][0]["function"]["arguments"] = json.dumps({"command": "make"}, indent=2)
    history[1]["content"] = [{"type": "text", "text": history[1]["content"]}]
    assert not compactor.prepare(body_in("chat", history)).compacted


@pytest.mark.parametrize(
    ("data", "least", "most"),
    [
        (b"%PDF-1.7" + b"<</Type /Page>>" * 10, 20_000, 40_000),
        (b"plain words " * 9_000, 16_000, 26_000),
    ],
    ids=["pdf", "text"],
)
def test_a_file_is_priced_by_what_it_holds(data, least, most):
    file = {"file_data": f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"}
    body = body_in("chat", [user([{"type": "file", "file": file}])])
    assert least < compactor_for("chat", 100_000).prepare(body).tokens < most
