"""What holds in all four formats, judged at the request that the provider would receive."""

import json
import random
from copy import deepcopy
from itertools import permutations

import pytest

from backfold import FormatError
from backfold.wire import FORMATS as WIRES
from backfold.wire.detection import detect
from tests.support.formats import FORMATS, ITEMS, steps
from tests.support.validators import problems, size, texts
from tests.wire.builders import (
    RESERVE,
    WINDOW,
    body_in,
    compactor_for,
    image,
    items,
    output,
    png,
    reply,
    result,
    sent,
    user,
    work,
)
from tests.wire.careless import Careless

every_format = pytest.mark.parametrize("format", FORMATS)

MALFORMED = {
    "unanswered call": [reply("a", "b"), result("a"), user("Go on.")],
    "unanswered last call": [reply("a")],
    "orphan result": [reply("a"), result("a"), result("gone", "orphaned words")],
    "answered twice": [reply("a"), result("a"), result("a", "orphaned words")],
    "message before the result": [reply("a"), user("Hurry."), result("a")],
    "result after the next reply": [reply("a"), user("Hi"), reply("b"), result("b"), result("a")],
    "reused id": [reply("a"), result("a"), reply("a", "a"), result("a"), result("a")],
    "foreign id": [reply("functions.shell:0"), result("functions.shell:0")],
    "empty reply": [reply(), user("Go on.")],
    "empty prompt": [reply(text="Done."), user([]), reply("a"), result("a")],
    "reasoning alone": [reply(thought="Hm."), user("Go on.")],
    "two replies": [reply(text="First."), reply("a"), result("a")],
}


@every_format
@pytest.mark.parametrize("ending", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_history_is_left_alone_if_it_fits_and_mended_if_it_changes(format, ending):
    short = body_in(format, work(1) + ending)
    assert compactor_for(format).prepare(short).request is short
    compactor = compactor_for(format)
    sent(body_in(format, work()), format, compactor)
    for used in (compactor, None):
        request = sent(body_in(format, work() + ending), format, used)
        assert ("orphaned words" in str(request)) == ("orphaned words" in str(ending))


@every_format
def test_the_validators_are_not_blind(format):
    assert problems(body_in(format, work(2)), format) == []
    for name in ("unanswered call", "unanswered last call", "orphan result", "empty reply"):
        body = body_in(format, work(1) + MALFORMED[name])
        assert problems(body, format) and WIRES[format].validate(body)


@every_format
def test_untouched_items_are_the_callers_own_and_unknown_fields_survive_an_edit(format):
    body = body_in(format, [*work(), reply("a"), result("a", output(1, 4_000))], seed=7)
    for item in items(body, format):
        item["x_trace"] = {"span": 1}
    request = sent(body, format)
    call, shortened = items(request, format)[-2:]
    assert call is items(body, format)[-2]
    assert shortened != items(body, format)[-1] and shortened["x_trace"] == {"span": 1}
    assert {**request, ITEMS[format]: None} == {**body, ITEMS[format]: None}


@every_format
def test_changing_a_prepared_request_changes_no_later_one(format):
    compactor = compactor_for(format)
    body = body_in(format, [*work(), reply("a"), result("a", output(1, 4_000))])
    first = sent(body, format, compactor)
    expected, own = deepcopy(first), [id(item) for item in items(body, format)]
    for item in items(first, format):
        if id(item) not in own:
            item.clear()
    assert sent(body, format, compactor) == expected


@every_format
def test_an_unknown_block_survives(format):
    block = {"type": "hologram", "depth": [1, {"unit": "m"}]}
    body = body_in(format, [*work(), reply(text="Done."), user([{"type": "text", "text": "See:"}])])
    last = items(body, format)[-1]
    last["parts" if format == "gemini" else "content"].append(block)
    assert items(sent(body, format), format)[-1] is last


@pytest.mark.parametrize("format", ["chat", "anthropic", "responses"])
def test_a_system_message_in_mid_history_is_not_lost_or_stranded(format):
    rules = [{"role": "system", "content": f"From now on, obey rule {name}."} for name in "AB"]
    history = work()
    history[4:4] = rules[:1]
    request = sent(body_in(format, [*history, rules[1], reply("a"), result("a")]), format)
    assert all(rule["content"] in "\n".join(texts(request, format)) for rule in rules)


@every_format
def test_an_image_is_priced_by_its_size_and_not_its_base64(format):
    def tokens(data):
        return compactor_for(format).prepare(body_in(format, [user([image(data)])])).tokens

    assert tokens(png(900, 900, padding=3_000_000)) == tokens(png(900, 900))
    assert 900 < tokens(png(900, 900)) < 1_400
    assert format == "gemini" or tokens(png(100, 100)) < 100


@every_format
def test_screenshots_are_archived_by_tokens_and_the_newest_stays(format):
    shots = [png(1_000, 1_000 + n) for n in range(12)]
    history = work(0)
    for n, shot in enumerate(shots):
        history += [reply(f"s{n}"), result(f"s{n}", [image(shot)])]
    request = json.dumps(sent(body_in(format, history), format))
    assert shots[-1] in request and shots[0] not in request


@every_format
def test_media_is_archived_by_bytes_though_the_tokens_fit(format, monkeypatch):
    monkeypatch.setattr(type(WIRES[format]), "max_chars", 300_000)
    shots = [png(30, 30 + n, padding=60_000) for n in range(6)]
    history = [user([image(shot) for shot in shots])]
    request = json.dumps(sent(body_in(format, history), format, window=100_000))
    assert len(request) < 300_000 and shots[-1] in request


@pytest.mark.parametrize("format", ["chat", "anthropic", "gemini"])
def test_reasoning_inside_a_message_is_not_part_of_its_identity(format):
    """Clients drop old reasoning at will, which must not cost the cut that was made."""
    compactor = compactor_for(format)
    assert compactor.prepare(body_in(format, work(thought="Hm."))).compacted
    assert not compactor.prepare(body_in(format, work())).compacted


@pytest.mark.parametrize(("actual", "claimed"), list(permutations(FORMATS, 2)))
@pytest.mark.parametrize("tools", [True, False])
def test_a_body_in_another_format_names_the_right_one(actual, claimed, tools):
    body = body_in(actual, work(1)[1:], **({} if tools else {"tools": []}))
    assert detect(body) == actual
    with pytest.raises(FormatError, match=f"Set the format to {actual}"):
        compactor_for(claimed).prepare(body)


@pytest.mark.parametrize(
    ("format", "fields"),
    [
        ("responses", {"previous_response_id": "resp_1"}),
        ("responses", {"conversation": {"id": "conv_1"}}),
        ("anthropic", {"thread": {"type": "continue"}}),
        ("gemini", {"cachedContent": "cachedContents/1"}),
    ],
)
def test_a_history_that_the_server_holds_is_passed_on(format, fields):
    body = body_in(format, work(), **fields)
    assert compactor_for(format).prepare(body).request is body


USAGES = {
    "chat": {"usage": {"prompt_tokens": 5_000, "prompt_tokens_details": {"cached_tokens": 900}}},
    "responses": {"usage": {"input_tokens": 5_000, "input_tokens_details": {"cached_tokens": 900}}},
    "anthropic": {
        "usage": {
            "input_tokens": 100,
            "cache_read_input_tokens": 900,
            "cache_creation_input_tokens": 4_000,
        }
    },
    "gemini": {"usageMetadata": {"promptTokenCount": 5_000, "cachedContentTokenCount": 900}},
}


@every_format
def test_reported_usage_becomes_the_size_of_the_request(format):
    compactor, body = compactor_for(format), body_in(format, work(6))
    for response in (USAGES[format], {}, {"usage": None}, "nonsense"):
        compactor.observe(compactor.prepare(body), response)
        assert compactor.prepare(body).tokens == 5_000
    assert WIRES[format].usage(USAGES[format]).cached == 900


@every_format
def test_the_recall_tool_is_recognised_once_offered(format):
    compactor, body = compactor_for(format), body_in(format, work())
    assert "backfold_recall" not in str(sent(body, format))
    offering = WIRES[format].with_tool(body, compactor.recall_tool)
    assert "backfold_recall" in "".join(texts(sent(offering, format, compactor), format))


def generated(rng, flawed):
    history = work(0)
    for n in range(40):
        ids = [f"c{n}x{k}" for k in range(rng.choice((1, 1, 2, 4)))]
        said = {"text": rng.choice((None, "On it.")), "thought": rng.choice((None, f"Step {n}."))}
        history.append(reply(*ids, **said))
        history += [
            result(id, output(id, rng.choice((1, 9, 40)))) for id in rng.sample(ids, len(ids))
        ]
        if flawed and rng.random() < 0.3:
            history += deepcopy(rng.choice(list(MALFORMED.values())))
        elif rng.random() < 0.2:
            history += [
                reply(text="Done."),
                user([{"type": "text", "text": f"Task {n}."}, image(png(950, 950))]),
            ]
    return history


@every_format
@pytest.mark.parametrize("seed", range(6))
def test_each_request_extends_the_one_before_between_cuts(format, seed):
    compactor, previous, cuts = compactor_for(format), [], 0
    flawed = seed % 2
    for body in steps(body_in(format, generated(random.Random(seed), flawed)), format):
        prepared = compactor.prepare(body)
        current = [json.dumps(item) for item in items(prepared.request, format)]
        # Mending a flaw can add to the last item, by joining the next one to it.
        settled = previous[:-1] if flawed else previous
        assert prepared.compacted or current[: len(settled)] == settled
        assert not prepared.changed or problems(prepared.request, format) == []
        assert size(prepared.request, format) <= WINDOW - RESERVE
        previous, cuts = current, cuts + prepared.compacted
    assert cuts >= 2


@every_format
@pytest.mark.parametrize("seed", range(12))
def test_any_cut_and_any_edit_is_written_validly(format, seed):
    body = body_in(format, generated(random.Random(seed), flawed=False), model="gemini-3-pro")
    compactor = compactor_for(format, policy=Careless(seed))
    prepared = compactor.prepare(body)
    assert prepared.objection == "" and problems(prepared.request, format) == []
    shown = "\n".join(texts(prepared.request, format)).replace('": "', '":"')
    edits = [text for row in prepared.step.view.rows for text in row.edits.values()]
    assert edits and all(shown.count(text) == edits.count(text) for text in edits)
