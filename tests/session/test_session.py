"""Judged by the requests that a session builds. Tests that take `store` run on both stores."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from backfold import AddressError, Compactor, FormatError, Session, SettingsError, StoreError
from backfold.policies import POLICIES
from tests.store.talk import WINDOW, addresses, assert_sound, step, talk
from tests.support.formats import FORMATS, ITEMS, convert
from tests.support.provider import Provider, Say
from tests.support.validators import problems, size

SYSTEM = {"role": "system", "content": "You study tables."}
COMPACTING = [name for name in POLICIES if name != "none"]
ROOMY = 200_000


def user(text):
    return {"role": "user", "content": text}


def started(steps=20, name=None, window=WINDOW, **settings):
    session = Session(name, window=window, **settings)
    session.append(SYSTEM, *talk(steps=steps))
    return session


def sent(session):
    return session.prepare(model="m").request["messages"]


def long_session(policy):
    """It fits, and is long enough for each policy to have something to cut on request."""
    window = 80_000 if policy == "deepagents" else ROOMY  # It declines when under half full.
    session = Session(window=window, policy=policy, summarizer=lambda messages: "Summary.")
    for topic in ("tides", "moons", "winds"):
        session.append(user(f"Now the {topic}."))
        for number in range(8):
            session.append(*step(topic, len(topic) * 1_000 * ord(topic[0]) + number, lines=150))
    return session


@pytest.mark.parametrize("format", FORMATS)
def test_it_sends_what_a_compactor_would_and_goes_on_after_each_restart(format, file):
    whole = convert({"model": "m", "messages": [SYSTEM, *talk(steps=25)]}, format)
    whole.pop("max_tokens", None)
    items = whole.pop(ITEMS[format])
    compactor, cuts = Compactor(WINDOW, format=format), 0
    for length, item in enumerate(items, 1):
        with Session("s", window=WINDOW, format=format, store=file) as session:
            session.append(item)
            if "holds value" in str(item):
                prepared = session.prepare(**whole)
                expected = compactor.prepare({**whole, ITEMS[format]: items[:length]})
                assert prepared.request == expected.request
                cuts += prepared.compacted
    assert cuts >= 2 and session.messages == items


def test_an_agent_loop_with_the_sdk_recovers_from_an_overflow():
    session = started(12, window=ROOMY)
    with Provider(lambda seen: Say("Done."), window=2_500) as provider:
        create = openai.OpenAI(base_url=provider.url + "/v1", api_key="k").chat.completions.create
        prepared = session.prepare(model="m")
        with pytest.raises(openai.BadRequestError) as caught:
            create(**prepared.request)
        prepared = session.recover(prepared, caught.value)
        response = create(**prepared.request)
        session.observe(prepared, response)
        session.append(response.choices[0].message, user("Thanks."))
        create(**session.prepare(model="m").request)
    assert provider.refusals == ["overflow"]
    assert provider.seen[2].items[:-2] == provider.seen[1].items
    assert provider.seen[2].items[-2]["content"] == "Done."


def test_changes_to_what_went_in_or_came_out_do_not_reach_the_history():
    session, message = Session(window=WINDOW), user("Hello.")
    session.append(SYSTEM, message)
    message["content"] = "changed"
    for each in sent(session) + session.messages:
        each["cache_control"] = {"type": "ephemeral"}
    sent(session).append(user("stray"))
    assert sent(session) == session.messages == [SYSTEM, user("Hello.")]


@pytest.mark.parametrize("bad", [{"content": "no role"}, [user("in a list")], "text", object()])
def test_a_bad_message_adds_nothing(bad, file):
    session = started(1, "s", store=file)
    with pytest.raises(FormatError):
        session.append(user("fine"), bad)
    session.append(user("next"))
    expected = [SYSTEM, *talk(steps=1), user("next")]
    assert sent(session) == Session("s", store=file).messages == expected


def test_mistakes_are_named(file):
    session = started(1, "s", store=file)
    with pytest.raises(SettingsError, match="append"):
        session.prepare(messages=[])
    with pytest.raises(SettingsError, match="chat format"):
        Session("s", store=file, format="anthropic")
    with pytest.raises(SettingsError, match="window=64_000"):
        Session(64_000)
    with pytest.raises(SettingsError, match="already is a session"):
        session.branch(name="s")
    with pytest.raises(FormatError, match="no messages"):
        Session(window=WINDOW).prepare()
    for at in (4, -5, "m000000000000"):
        with pytest.raises(AddressError):
            session.branch(at)


def test_a_stale_handle_adds_nothing(store):
    first, second = started(1, "s", store=store), Session("s", store=store)
    first.append(user("first"))
    with pytest.raises(StoreError, match="Open it again"):
        second.append(user("second"))
    assert Session("s", store=store).messages == first.messages


def test_threads_append_to_one_session(file):
    session = started(0, "s", store=file)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: (session.append(user(str(n))), sent(session)), range(40)))
    assert len(session.messages) == 42 and Session("s", store=file).messages == session.messages


def test_a_branch_keeps_the_cuts_before_it_and_then_goes_its_own_way(store):
    session = started(store=store)
    cut = sent(session)
    session.append(*step("tides", 50, lines=2))
    before = sent(session)
    branch = session.branch(-3, "b")
    assert sent(branch) == cut
    assert branch.undo() and sent(session) == before
    early = session.branch(session.search("row 9.1")[0].address)
    assert early.messages == [SYSTEM, *talk(steps=10)] and session.branch(0).messages == [SYSTEM]
    branch.append(user("Only here."))
    assert branch.search("only here") and not session.search("only here")
    session.forget()
    assert session.messages == []
    reopened = Session("b", window=WINDOW, store=store)
    assert_sound(reopened.prepare(), reopened)


def test_a_retry_that_differs_only_in_its_reasoning_keeps_its_own(store):
    session = started(0, "a", store=store)
    branch = session.branch(name="b")
    for each in (session, branch):
        each.append({"role": "assistant", "content": "Yes.", "reasoning_content": each.name})
    branch.branch(name="c")
    thoughts = [Session(name, store=store).messages[-1]["reasoning_content"] for name in "abc"]
    assert thoughts == ["a", "b", "b"]


@pytest.mark.parametrize("policy", COMPACTING)
def test_preview_compact_and_undo(policy):
    session = long_session(policy)
    whole, preview = sent(session), session.preview()
    assert whole == session.messages and preview.compacted and sent(session) == whole
    assert session.compact().request == preview.request
    assert sent(session) == preview.request["messages"] != whole
    assert problems(preview.request, "chat") == []
    assert session.undo() and sent(session) == whole and not session.undo()
    assert session.compact().compacted


def test_undo_walks_back_through_the_cuts_and_survives_a_restart(store):
    session, views, later = started(40, "s", ROOMY, store=store), [], []
    for topic in ("moons", "winds"):
        views.append(sent(session))
        assert session.compact().compacted
        later.append(
            [user(topic), *(m for n in range(40) for m in step(topic, ord(topic[0]) * 99 + n))]
        )
        session.append(*later[-1])
    for expected in (views[1] + later[1], views[0] + later[0] + later[1]):
        assert Session("s", window=ROOMY, store=store).undo()
        assert sent(session) == expected


def test_a_request_fits_even_after_an_undo():
    session = started()
    sent(session)
    assert session.undo() and size(session.prepare().request, "chat") <= WINDOW


def test_a_focus_reaches_the_summariser():
    asked = []
    session = started(120, window=ROOMY, policy="pi", summarizer=lambda m: asked.append(m) or "S.")
    session.append(user("Next."), *step("moons", 500, lines=2_500))
    session.compact("the neap tides")
    assert "the neap tides" in json.dumps(asked)


@pytest.mark.parametrize("policy", COMPACTING)
def test_pins_outlast_every_cut_and_a_restart(policy, file):
    settings = {"window": 12_000, "policy": policy, "store": file, "summarizer": lambda m: "S."}
    skill = step("skills", 900)
    skill[0]["tool_calls"][0]["function"]["name"] = "load_skill"
    skill[1]["content"] = "Always cite the gauge's serial number."
    with Session("s", **settings) as session:
        session.pin("Never round a height.")
        session.pin("Withdrawn.", tool="load_skill")
        session.unpin("Withdrawn.")
        session.append(user("Begin."), *skill)
    session, cuts = Session("s", **settings), 0
    for number in range(40):
        session.append(*step("tides", number, lines=60))
        prepared = session.prepare()
        cuts += prepared.compacted
        text = json.dumps(prepared.request)
        assert "serial number" in text and "Withdrawn" not in text
        assert "Never round a height." in text or not cuts
    assert cuts >= 2


def test_a_spilled_output_stays_in_reach(store):
    output = "".join(f"línea {number} 🙂\r\n" for number in range(50_000))
    data, session = output.encode(), started(0, "s", store=store)
    call, result = step("tides", 99)
    session.append(call)
    shown = session.spill((data[at : at + 1_001] for at in range(0, len(data), 1_001)), keep=900)
    (address,) = addresses(shown[:100])
    assert len(shown) < 1_100 and "línea 0 " in shown and shown.endswith("línea 49999 🙂\r\n")
    session.append({**result, "content": shown}, *talk("moons"))
    assert session.prepare().compacted
    session = Session("s", window=WINDOW, store=store)
    (hit,) = session.search("LÍNEA 31337")
    assert hit.address == address and session.recall(address) == output
    assert "línea 31337 " in session.answer_recall({"address": address, "offset": hit.offset})

    before, after = session.branch(2), session.branch(3)
    assert "nothing at" in before.answer_recall({"address": address})
    session.forget()
    anyone = Compactor(store=store)
    assert after.recall(address) == anyone.recall(address) == output
    after.forget()
    with pytest.raises(AddressError):
        anyone.recall(address)


def test_a_short_output_is_its_own_result():
    assert Session().spill([b"caf\xc3", b"\xa9 \xff", " ok"]) == "café \\xff ok"


def test_any_run_of_operations_reopens_as_it_was_left(file):
    chance, settings = random.Random(4), {"window": WINDOW, "store": file}
    session = started(2, **settings)
    expected = session.messages
    for number in range(3, 150):
        action = chance.choice(["append"] * 6 + ["compact", "preview", "undo", "branch"])
        if action == "append":
            expected += step("tides", number, chance.choice([3, 40, 90]))
            session.append(*expected[-2:])
        elif action == "branch":
            expected = expected[: max(2, len(expected) - 2 * chance.randrange(4))]
            parent, session = session, session.branch(len(expected) - 1)
            parent.forget()
        else:
            getattr(session, action)()
        request = session.prepare().request
        assert problems(request, "chat") == [] and size(request, "chat") <= WINDOW
        assert all(session.recall(address) for address in addresses(request))
        if number % 5 == 0:
            with Session(session.name, **settings) as reopened:
                assert (reopened.messages, reopened.prepare().request) == (expected, request)
