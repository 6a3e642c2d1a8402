"""A timeline says exactly what each request was, and what became of each message."""

from itertools import pairwise

import pytest

from backfold import Compactor
from backfold.core.needs import readable
from backfold.inspection.timeline import recorded, replayed
from backfold.inspection.tracing import losses, trace
from backfold.policies import POLICIES, DeepAgents, Size
from backfold.transcripts import Transcript, load
from tests.inspection.work import line, session
from tests.support.formats import convert
from tests.support.shared import SHARED, needs_shared
from tests.transcripts import sessions
from tests.transcripts.sessions import GOOD, saved, text

FORMATS = ("chat", "anthropic", "responses", "gemini")


def replay(body, policy="fold", format="chat"):
    made = []
    with Compactor(
        8_000, policy=policy, format=format, summarizer=lambda _: "So far."
    ) as compactor:

        def prepare(body):
            made.append(compactor.prepare(body))
            return made[-1]

        return replayed(Transcript("s", format, body), str(policy), prepare), made


def check(timeline, made):
    assert len(timeline.steps) == len(made)
    for step, prepared in zip(timeline.steps, made, strict=True):
        assert timeline.request(step) == prepared.request
        assert step.sizes.total() == pytest.approx(prepared.tokens, rel=0.01, abs=2)
        for ours, theirs in zip(timeline.fates(step), prepared.fates(), strict=True):
            coarse = {"summarised": "archived", "cleared": "shortened"}
            assert coarse.get(ours.outcome, ours.outcome) == theirs.outcome


@pytest.mark.parametrize(
    ("policy", "format"), [(p, "chat") for p in POLICIES] + [("fold", f) for f in FORMATS[1:]]
)
def test_a_replay_gives_the_very_requests_that_the_compactor_made(policy, format):
    timeline, made = replay(convert(session(), format), policy, format)
    check(timeline, made)
    assert [cut.step for cut in timeline.cuts] == [n for n, p in enumerate(made, 1) if p.compacted]
    assert bool(timeline.cuts) == (policy != "none")


def test_mending_and_edits_for_one_request_are_shown_as_sent():
    body = session(24)
    del body["messages"][-7]
    for message in body["messages"][2:20:2]:
        arguments = '{"content": "' + "word " * 500 + '"}'
        message["tool_calls"][0]["function"] = {"name": "write_file", "arguments": arguments}
    policy = DeepAgents(truncate_trigger=Size(messages=6), truncate_keep=Size(messages=2))
    timeline, made = replay(body, policy)
    check(timeline, made)
    reasons = {fate.reason for step in timeline.steps for fate in timeline.fates(step)}
    assert any(reason.endswith("for this request only") for reason in reasons)


def test_a_fold_archives_where_a_summary_summarises():
    for policy, outcome in (("fold", "archived"), ("deepagents", "summarised")):
        timeline, _ = replay(session(), policy)
        fate = timeline.fates(timeline.step(-1))[2]
        assert (fate.outcome, fate.reason) == (outcome, "at cut 1")


def test_an_agent_s_own_clearing_and_unsent_replies_have_their_fates(tmp_path):
    entries = sessions.pi()[:6]
    edit = {"targetId": "e2", "replacement": {"content": "[gone]"}}
    aborted = {"role": "assistant", "content": text("Half a"), "stopReason": "aborted"}
    entries.append({"type": "context_edit", "id": "x", "parentId": "e4", **edit})
    entries.append({"type": "message", "id": "y", "parentId": "x", "message": aborted})
    timeline = recorded(load(saved(tmp_path, entries)))
    last = timeline.step(-1)
    outcomes = [fate.outcome for fate in timeline.fates(last)]
    assert outcomes == ["kept", "kept", "cleared", "kept", "kept", "unsent"]
    sent = [message["content"] for message in timeline.request(last)["messages"]]
    assert "[gone]" in sent and not {GOOD, "Half a"} & set(sent)
    assert timeline.request(timeline.step(2))["messages"][2]["content"] == GOOD


def test_what_the_provider_counted_beyond_the_file_is_unrecorded(tmp_path):
    first = recorded(load(saved(tmp_path, sessions.claude_code()))).step(1)
    assert first.sizes.total() == first.reported.input == 100
    assert first.sizes["unrecorded"] == 100 - first.sizes["user"] > 0


def test_a_loss_is_text_that_a_call_used_and_the_cut_s_view_lacked():
    timeline, _ = replay(session(), "deepagents")
    lost = losses(timeline)
    assert any(loss.kind == "line" and not loss.regained for each in lost.values() for loss in each)
    for number, each in lost.items():
        for loss in each:
            step = timeline.step(loss.step)
            assert loss.text in readable(timeline.history[step.length])
            assert not any(
                loss.text in readable(r.message) for r in timeline.cuts[number - 1].stage.sent
            )
            assert loss.regained == any(
                loss.text in readable(r.message) for r in timeline.sent(step)
            )


@pytest.mark.parametrize("policy", ["fold", "deepagents"])
def test_a_trace_agrees_with_every_request(policy):
    timeline, made = replay(session(), policy)
    for phrase in (line(1, 1), line(7, 19), "ledger tests", "So far.", "You fix bugs"):
        for step, prepared in zip(timeline.steps, made, strict=True):
            present = trace(timeline, phrase.upper(), step).present
            assert present == (phrase.lower() in str(prepared.request).lower())


@needs_shared
@pytest.mark.parametrize("name", ["claude-code/claude-session-log", "pi/pi-before-compaction"])
def test_recorded_cuts_fall_where_the_provider_s_count_drops(name):
    timeline = recorded(load(SHARED / "corpus" / "native" / f"{name}.jsonl.gz"))
    counted = [step for step in timeline.steps if step.reported]
    drops = [
        after.stage
        for before, after in pairwise(counted)
        if after.reported.input < before.reported.input / 2
    ]
    assert drops == [1, 2]
