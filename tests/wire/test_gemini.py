import pytest
from google import genai
from google.genai import types

from backfold import BudgetError
from backfold.wire import FORMATS
from tests.support.provider import Provider, Say
from tests.support.validators import problems
from tests.wire.builders import (
    WINDOW,
    body_in,
    compactor_for,
    output,
    reply,
    result,
    sent,
    user,
    work,
)


def without_ids(body, *kinds):
    for content in body["contents"]:
        for part in content["parts"]:
            for kind in kinds:
                part.get(kind, {}).pop("id", None)
    return body


@pytest.mark.parametrize("bare", [("functionResponse",), ("functionCall", "functionResponse")])
def test_without_ids_results_pair_by_name_and_order(bare):
    whole = without_ids(
        body_in("gemini", [*work(), reply("a", "b"), result("a"), result("b")]), *bare
    )
    assert sent(whole, "gemini")["contents"][-1] is whole["contents"][-1]
    partial = without_ids(body_in("gemini", [*work(), reply("a", "b"), result("a")]), *bare)
    answer, placeholder = sent(partial, "gemini")["contents"][-1]["parts"]
    assert answer == partial["contents"][-1]["parts"][0]
    assert placeholder["functionResponse"].get("id") == (None if "functionCall" in bare else "b")


def test_results_sent_one_to_a_content_are_joined():
    body = body_in("gemini", [*work(), reply("a", "b"), result("b"), result("a")])
    parts = body["contents"].pop()["parts"]
    body["contents"] += [{"role": "user", "parts": [part]} for part in parts]
    assert sent(body, "gemini")["contents"][-1]["parts"] == parts


def test_signatures_stay_on_their_parts_and_give_way_only_to_the_stand_in():
    compactor, body = (
        compactor_for("gemini"),
        body_in("gemini", work(thought="Hm."), model="gemini-3-pro"),
    )
    prepared = compactor.prepare(body)
    assert prepared.request["contents"][-2] is body["contents"][-2]
    request = compactor.recover(prepared, "bound to a different conversation").request
    (call,) = request["contents"][-2]["parts"]
    assert call["thoughtSignature"] == "skip_thought_signature_validator"
    assert problems(request, "gemini") == []


def test_a_structured_failure_is_still_a_failure_when_shortened():
    body = body_in("gemini", [*work(1), reply("a"), result("a")])
    body["contents"][-1]["parts"][0]["functionResponse"]["response"] = {
        "error": output(1, 4_000),
        "code": 2,
    }
    (part,) = sent(body, "gemini")["contents"][-1]["parts"]
    assert list(part["functionResponse"]["response"]) == ["error"]


@pytest.mark.parametrize(
    "fields",
    [
        {"system_instruction": {"parts": {"text": output(1, 4_000)}}},
        {"config": {"system_instruction": [output(1, 4_000)]}},
        {"config": types.GenerateContentConfig(system_instruction=output(1, 4_000))},
    ],
)
def test_system_text_counts_however_it_is_given(fields):
    with pytest.raises(BudgetError, match=r"system text takes about [1-9]"):
        compactor_for("gemini").prepare({**body_in("gemini", [user("Hi.")]), **fields})


def test_a_loop_on_the_sdks_own_objects():
    compactor = compactor_for("gemini")
    tool = types.Tool(function_declarations=[types.FunctionDeclaration(name="shell")])
    config = types.GenerateContentConfig(system_instruction="Be brief.", tools=[tool])
    body = {"model": "gemini-3-pro", "contents": [types.UserContent("Build.")], "config": config}
    body, cuts = FORMATS["gemini"].with_tool(body, compactor.recall_tool), 0
    with Provider(lambda seen: Say(calls=(("shell", {}),)), window=WINDOW) as provider:
        client = genai.Client(api_key="k", http_options={"base_url": provider.url})
        for n in range(20):
            prepared = compactor.prepare(body)
            response = client.models.generate_content(**prepared.request)
            compactor.observe(prepared, response)
            assert compactor.prepare(body).tokens == provider.seen[-1].tokens
            answer = {"output": output(n, 4_000 if n == 5 else 80)}
            part = types.Part.from_function_response(name="shell", response=answer)
            body["contents"] += [response.candidates[0].content, types.UserContent([part])]
            cuts += prepared.compacted
    assert cuts >= 3 and provider.refusals == []
    for seen in provider.seen:
        assert problems({**seen.body, "model": "gemini-3-pro"}, "gemini") == []
        assert len(seen.body["tools"][0]["functionDeclarations"]) == 2
