"""What holds under every ported policy, judged at the request that the model receives."""

import random
from itertools import pairwise

import pytest

from backfold import Compactor, SettingsError
from backfold.policies import Cline, ClineBasic, DeepAgents, OpenCodeV1, OpenHands, Pi, Size
from backfold.session import Session
from backfold.summarizers import Reply, Summarizer
from tests.policies import replay
from tests.policies.conversations import (
    OVERFLOW,
    PORTED,
    SUMMARISING,
    Scribe,
    chat,
    output,
    said,
    shown,
    step,
    turns,
    user,
)
from tests.support import formats, validators
from tests.support.shared import CORPUS, load_chat, needs_shared

WINDOW = 48_000
SAMPLE = {
    "chat": "codex-extension",
    "anthropic": "claude-debug-ticket",
    "responses": "claude-debug-ticket",
    "gemini": "opencode-hook-refactor",
}


def by_size_alone(policy):
    return OpenHands(max_size=1_000) if policy == "openhands" else policy


@needs_shared
@pytest.mark.parametrize("policy", replay.COMPACTING)
@pytest.mark.parametrize("format", SAMPLE)
def test_a_sample_of_the_corpus_stays_valid_and_within_the_window(policy, format):
    transcript = load_chat(next(file for file in CORPUS if SAMPLE[format] in file.name))
    for summarizer in replay.SUMMARIZERS.values() if format == "chat" else [replay.good]:
        counts, faults = replay.replay(transcript, policy, summarizer, 40_000, format)
        assert faults == []
        assert counts["own"] if summarizer is replay.good else counts["own"] + counts["gate"]


def ragged(rng):
    """Large and small results, parallel and unanswered calls, orphans, system updates."""
    messages = [user("Begin.")]
    for n in range(70):
        call, result = step(
            "write_file", output(n, rng.choice([0, 3, 60, 200, 900])), text="x" * n * 50
        )
        other, second = step("read_file", output(n, 40), file_path="a.py")
        both = {**call, "tool_calls": call["tool_calls"] + other["tool_calls"]}
        update = [said("Done."), user("Next."), {"role": "system", "content": f"Mode {n}."}]
        shapes = [[call, result], [both, result, second], [both, second], [call, result, second]]
        messages += rng.choices(
            [*shapes, update, [said("So."), user(output(n, 30))]], [8, 4, 1, 1, 1, 3]
        )[0]
    return chat(messages)


@pytest.mark.parametrize("policy", PORTED)
@pytest.mark.parametrize(("seed", "format"), list(enumerate(formats.FORMATS)))
def test_ragged_histories_stay_valid_stable_and_survive_a_restart(policy, seed, format, tmp_path):
    settings = {"policy": policy, "format": format, "store": tmp_path / "archive.db"}
    key, previous, cuts = formats.ITEMS[format], [], 0
    with Compactor(WINDOW, summarizer=Scribe(), **settings) as compactor:
        for body in formats.steps(formats.convert(ragged(random.Random(seed)), format), format):
            prepared = compactor.prepare(body)
            assert not prepared.changed or validators.problems(prepared.request, format) == []
            assert validators.size(prepared.request, format) <= WINDOW
            if prepared.compacted:
                cuts += 1
                with Compactor(WINDOW, summarizer=replay.failing, **settings) as restarted:
                    assert restarted.prepare(body).request == prepared.request
            elif policy != "deepagents":  # Its argument truncation moves with the window.
                assert prepared.request[key][: len(previous)] == previous
            previous = prepared.request[key][:-3]
    assert cuts


@pytest.mark.parametrize("policy", PORTED)
def test_a_turn_in_progress_still_opens_with_its_signed_thinking(policy):
    messages = [*turns(7), *turns(1, 7, steps=14)[:-1]]
    for before, message in pairwise(messages):
        if before["role"] == "user":
            message["reasoning_content"] = "First I read."
    body = formats.convert(chat(messages, model="claude-sonnet-4-5"), "anthropic")
    body["thinking"] = {"type": "enabled", "budget_tokens": 1_024}
    compactor = Compactor(WINDOW, policy=policy, format="anthropic", summarizer=Scribe())
    prepared = compactor.prepare(body)
    assert validators.problems(body, "anthropic") == [] and prepared.compacted
    assert validators.problems(prepared.request, "anthropic") == []


@pytest.mark.parametrize("policy", [name for name in SUMMARISING if name != "cline"])
@pytest.mark.parametrize("reply", ["", Reply("Half of a summ", "length")])
def test_a_bad_summary_commits_nothing_and_the_fold_steps_in(policy, reply):
    compactor = Compactor(WINDOW, policy=policy, summarizer=lambda messages: reply)
    prepared = compactor.prepare(chat([*turns(12), user("Go on.")]))
    assert prepared.step.checkpoint.policy == "fold"
    assert "its summary failed" in prepared.explain()
    assert "Request 0" in shown(prepared) and "Half of a summ" not in shown(prepared)


@pytest.mark.parametrize("policy", SUMMARISING)
def test_a_fold_enters_the_next_summary(policy):
    scribe = Scribe()
    compactor = Compactor(WINDOW, policy=policy, summarizer=Summarizer(scribe, pause=0))
    scribe.down, messages = True, [*turns(12), user(output("pasted", 6_000))]
    assert compactor.prepare(chat(messages)).step.checkpoint.policy == "fold"
    scribe.down = False
    for turn in range(12, 30):
        messages += [said("Seen."), *turns(1, turn)[:-1]]
        prepared = compactor.prepare(chat(messages))
        if scribe.prompts:
            break
    assert any("Request 0" in prompt for prompt in scribe.prompts)
    assert prepared.step.checkpoint.policy == policy and "Request 0" not in shown(prepared)


@pytest.mark.parametrize("policy", PORTED)
def test_recovery_is_strictly_smaller_and_what_left_can_be_recalled(policy):
    compactor = Compactor(200_000, policy=by_size_alone(policy), summarizer=Scribe())
    refused = compactor.prepare(chat([*turns(8), user("Go on.")]))
    prepared = compactor.recover(refused, OVERFLOW)
    assert not refused.changed and prepared.step.checkpoint.policy == policy
    assert prepared.tokens < refused.tokens
    assert "file1x0 line 99" not in shown(prepared)
    (hit,) = compactor.search(prepared, "file1x0 line 99")
    assert compactor.recall(hit.address) == output("file1x0")


@pytest.mark.parametrize("policy", PORTED)
def test_pins_focus_and_undo_work_in_a_session(policy):
    scribe = Scribe()
    with Session(window=64_000, policy=policy, summarizer=scribe) as session:
        session.append(*turns(2), user("Load it."), *step("skill", "Always squash."), *turns(7, 2))
        session.pin("Never touch main.")
        session.pin(tool="skill")
        text = shown(session.compact(focus="the lexer"))
        assert "Never touch main." in text and text.count("Always squash.") == 1
        assert policy == "cline-basic" or "the lexer" in scribe.prompts[0]
        assert session.undo() and "file1x0" in shown(session.prepare())
        assert session.compact().step.checkpoint.policy == policy


@pytest.mark.parametrize("policy", SUMMARISING)
def test_a_budget_moves_each_trigger_below_the_window(policy):
    body = chat([*turns(9), user("Go on.")])
    for budget, cut in ((None, False), (30_000, True)):
        chosen = by_size_alone(policy)
        compactor = Compactor(
            400_000, reserve=2_000, budget=budget, policy=chosen, summarizer=Scribe()
        )
        assert compactor.prepare(body).compacted == cut


@pytest.mark.parametrize(
    "make",
    [
        lambda: Pi(reserve_tokens=-1),
        lambda: Pi(model_overrides={"m": {"reserve": 5}}).for_model("m"),
        lambda: OpenCodeV1(tail_turns=1.5),
        lambda: DeepAgents(keep=Size(fraction=2)),
        lambda: DeepAgents(keep=Size()),
        lambda: ClineBasic(manual_ratio=1),
        lambda: Cline(summary_tokens="many"),
        lambda: OpenHands(max_size=8),
        lambda: Compactor(WINDOW, policy="pi"),
    ],
)
def test_a_wrong_setting_says_what_to_give(make):
    with pytest.raises(SettingsError, match=r"\. (Give|Lower)"):
        make()
