"""When the fold cuts, and that what it sends fits."""

import random

import pytest

from backfold import BudgetError, Compactor, Fold
from tests.fold.talk import Talk
from tests.policies.conversations import chat, output, said, step, user
from tests.support.validators import size

NEEDLE = "ERROR: disk quota exceeded on /var/spool"


def test_a_result_larger_than_the_window_keeps_its_address_ends_and_errors(talk):
    log = f"first words\n{output('a', 4_000)}\n{NEEDLE}\n{output('b', 4_000)}\nlast words"
    talk.add(user("Run it.")).work().add(step("bash", log, command="./run")).send()
    lead, _, rest = talk.shown.rpartition("The whole is archived as ")[2].partition(".]\n")
    assert rest.startswith("first words") and rest.endswith("last words") and NEEDLE in rest
    assert talk.compactor.recall(lead) == log


@pytest.mark.parametrize("first", [True, False])
def test_a_user_message_larger_than_the_window_shows_its_ends(talk, first):
    if not first:
        talk.add(user("Hello.")).work().add(said("Ready."))
    talk.add(user(f"Here is the log.\n{output('a', 8_000)}\nWhy did it stop?")).send()
    assert "Here is the log." in talk.shown and talk.shown.endswith("Why did it stop?")


@pytest.mark.parametrize("window", [16_000, 64_000])
def test_200_parallel_calls_larger_than_the_window_are_all_accounted_for(start, window):
    steps = [step("read", output(f"f{n}", 60), path=f"f{n}.py") for n in range(200)]
    calls = [call for reply, _ in steps for call in reply["tool_calls"]]
    talk = start(window=window).add(user("Read them all."), {**steps[0][0], "tool_calls": calls})
    talk.add([result for _, result in steps]).send()
    assert "Read them all." in talk.shown
    assert all(f"f{n}.py" in talk.shown for n in range(200))


@pytest.mark.parametrize(
    "piece",
    [
        lambda rng: "".join(rng.choices("設定を確認して再度実行してください失敗原因", k=20)),
        lambda rng: "".join(rng.choices("请检查配置文件并重新运行测试数据库连接", k=20)),
        lambda rng: rng.randbytes(20).hex(),
        lambda rng: (
            f"\x1b[32m✓\x1b[39m case {rng.randrange(99)} \x1b[2m{rng.randrange(9)}ms\x1b[22m"
        ),
        lambda rng: " ".join(f"{rng.random():.4f}" for _ in range(6)),
    ],
    ids=["japanese", "chinese", "hex", "colours", "numbers"],
)
def test_dense_text_fits_with_no_usage_reported(piece):
    rng, talk = random.Random(1), Talk().add(user("Go."))
    cuts = 0
    while cuts < 3:
        text = "\n".join(piece(rng) for _ in range(20))
        cuts += talk.add(step("bash", text, command="./next")).send().compacted


def test_system_text_tools_and_the_reply_are_counted():
    tool = {"name": "t", "description": output("schema", 300), "parameters": {"type": "object"}}
    messages = [{"role": "system", "content": output("policy", 300)}]
    for n in range(200):
        messages += [user(f"Question {n}?"), said(f"Answer {n}.")]
    body = {
        "messages": [*messages, user("And?")],
        "tools": [{"type": "function", "function": tool}],
    }
    assert not Compactor(12_000).prepare(body | {"max_tokens": 500}).changed
    prepared = Compactor(12_000).prepare(body | {"max_tokens": 3_000})
    assert prepared.compacted and size(prepared.request, "chat") <= 9_000
    with pytest.raises(BudgetError, match=r"system text takes about 3,\d+, the tools [34],\d+"):
        Compactor(7_000).prepare(body)


def test_usage_from_before_a_cut_does_not_bring_a_second(talk):
    talk.add(user("Go."), *[step("read", output(n), path=f"{n}.py") for n in range(12)])
    early = talk.send()
    talk.work()
    usage = {"usage": {"input_tokens": 14_900}, "usageMetadata": {"promptTokenCount": 14_900}}
    talk.compactor.observe(early, usage)
    assert not talk.add(step("bash", "ok", command="true")).send().compacted


@pytest.mark.parametrize("window", [8_000, 32_000, 200_000, 1_000_000])
def test_at_any_window_cuts_are_rare_and_deep(window):
    compactor, messages, cuts = Compactor(window), [user("Go.")], []
    for n in range(150):
        messages += step("read", output(f"f{n}", window // 500), path=f"f{n}.py")
        if (prepared := compactor.prepare(chat(messages))).compacted:
            cuts.append(prepared.tokens)
    assert 2 <= len(cuts) <= 10 and max(cuts) < 0.6 * window


def test_a_budget_holds_far_below_the_window_and_the_tail_is_a_setting():
    kept = []
    for tail in (0, 6_000):
        talk = Talk(window=200_000, budget=15_000, policy=Fold(tail=tail)).add(user("Go."))
        for n in range(60):
            talk.add(step("read", output(n, 50), path=f"{n}.py")).send()
            assert size(talk.prepared.request, "chat") <= 15_000
            kept += [len(talk.items) - 2] if talk.prepared.compacted else []
    assert kept[0] == 2 and kept[-1] > 10


def test_early_cuts_can_be_turned_off():
    reasons = {}
    for early in (True, False):
        compactor, messages = Compactor(64_000, policy=Fold(early_cuts=early)), [user("Go.")]
        for n in range(900):
            messages += step("bash", output(n, 12), command=f"./job {n}")
            if (prepared := compactor.prepare(chat(messages))).compacted:
                reasons[early] = prepared.explain()
    assert "costs more than a cut" in reasons[True] and "past the limit" in reasons[False]
