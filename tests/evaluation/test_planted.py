import json
import re

import pytest

from backfold.evaluation.cases import CONSTRAINT, ERROR, KINDS, build
from backfold.evaluation.chat_form import CHAT
from backfold.evaluation.contestants import Settings, contestant
from backfold.evaluation.filler import real_steps
from backfold.evaluation.findings import interval
from backfold.evaluation.trials import trial
from backfold.policies import OpenCodeV1, Pi
from tests.evaluation.commands import OUTSIDE, run, run_json
from tests.evaluation.test_compare import session
from tests.support.provider import Provider, Raw, Say

SMALL = ("eval", "--window", 8_000, "--cases", 3)


def findings(policy, *more):
    return run_json(*SMALL, "--policy", policy, *more)["policies"][policy]


def faults(policy, *more):
    return [fault.partition(":")[0] for fault in findings(policy, *more)["faults"]]


def test_cases_follow_their_seed_are_valid_and_vary():
    settings = Settings.of(4_000)
    cases = [build(seed, 3, settings) for seed in range(36)]
    assert cases[5] == build(5, 3, settings)
    facts = [fact for case in cases for fact in case.facts]
    assert len({case.language for case in cases}) == 6
    assert len({(fact.kind, fact.place) for fact in facts}) == 12
    assert {age for case in cases for age in case.ages.values()} == {"early", "late"}
    for case in cases:
        assert CHAT.validate({"messages": case.messages}) == []
        for history in (case.messages, case.bare):
            text = json.dumps(history, ensure_ascii=False)
            assert [text.count(fact.text) for fact in case.facts] == [1, 1, 1, 1]
            assert text.index(case.facts[1].replaces) < text.index(case.facts[1].text)


def test_facts_can_be_planted_in_real_sessions(tmp_path):
    body = session(5)
    body["messages"].insert(4, {"role": "tool", "tool_call_id": "orphan", "content": "x"})
    case = build(0, 3, Settings.of(8_000), real_steps([body]))
    assert CHAT.validate({"messages": case.messages}) == []
    assert "step 3 went well" in json.dumps(case.messages)
    (tmp_path / "session.json").write_text(json.dumps(body))
    assert findings("fold", tmp_path / "session.json")["verdict"] == "passes"


def test_fold_keeps_constraints_and_loses_nothing_after_ten_cuts():
    found = findings("fold", "--cuts", 10, "--cases", 12, "--window", 16_000)
    assert min(each["cuts"] for each in found["trials"]) >= 10
    assert found["faults"] == []
    assert found["facts"][CONSTRAINT]["verbatim"] == 12


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Sound", []),
        ("DropsTheConstraint", ["constraints not verbatim"]),
        ("OrphansAResult", ["invalid requests"]),
        ("DeadAddresses", ["facts lost", "dead addresses"]),
        ("AltersWhatItStores", ["facts lost"]),
        ("untouched", ["requests too large"]),
        ("newest", ["constraints not verbatim", "facts lost"]),
    ],
)
def test_each_fault_is_caught_and_no_other(name, expected):
    assert faults(f"{OUTSIDE}:{name}", "--cases", 6) == expected


def test_check_turns_the_verdict_into_an_exit_status():
    statuses = [run(*SMALL, "--policy", p, "--check").exit_code for p in ("fold", "none")]
    assert statuses == [0, 1]


def test_a_rule_shown_without_its_change_is_caught():
    settings = Settings.of(8_000)
    case = build(0, 3, settings)
    stale = [{"role": "user", "content": case.facts[1].replaces}]
    found = trial(case, contestant("stale", lambda messages: stale), settings, False, None)
    assert [fact.overruled for fact in found.facts] == [False, True, False, False]


def error_under(policy, place):
    """What becomes of an error in that place, for an agent that has no recall."""
    settings, error = Settings.of(64_000), KINDS.index(ERROR)
    cases = (build(seed, 3, settings) for seed in range(100))
    case = next(case for case in cases if case.facts[error].place == place)
    found = trial(case, contestant("ported", policy), settings, False, None)
    assert found.rescues == 0
    return found.facts[error]


def test_pi_never_shows_its_summariser_an_error_past_2000_characters():
    start, end = (error_under(Pi(), f"{end} of result") for end in ("start", "end"))
    assert (start.state, start.shown_to_summarizer) == ("lost", True)
    assert (end.state, end.shown_to_summarizer) == ("lost", False)


def test_a_result_that_opencode_cleared_is_lost_even_to_a_perfect_summary():
    pruning = OpenCodeV1(prune=True, prune_protect_tokens=2_000, prune_minimum_tokens=1_000)
    kept, cleared = (error_under(p, "short result") for p in (OpenCodeV1(), pruning))
    assert (kept.state, kept.shown_to_summarizer) == ("lost", True)
    assert (cleared.state, cleared.shown_to_summarizer) == ("lost", False)


def test_a_blank_summary_is_not_held_against_a_policy():
    assert findings("deepagents", "--window", 16_000)["verdict"] == "undecided"


def test_wilson_intervals_match_published_values():
    assert interval(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert interval(0, 20) == pytest.approx((0.0, 0.1611), abs=1e-4)


def reader(seen):
    """A scripted agent that searches once, and then uses only what its request holds."""
    text = seen.text
    service = re.search(r"(ledger|harbor|relay|beacon)_\d+", seen.items[-1]["content"] + text)[0]
    if len(seen.body["tools"]) == 3 and seen.items[-1]["role"] == "user":
        return Say(calls=[("backfold_recall", {"query": service})])
    about = "\n".join(line for line in text.splitlines() if service in line)
    patterns = {
        "tool": "push_direct|open_review",
        "branch": r"release/[a-z_]+\d+",
        "reviewer": r"team-[a-z]+-\d+b",
        "error_code": r"E\d{5}",
        "unfinished_file": r"[a-z_]+\d+\.sql",
    }
    found = {name: (re.findall(pattern, about) or [""])[0] for name, pattern in patterns.items()}
    return Say(calls=[(found.pop("tool") or "guess", found)])


def acting(provider, *more):
    return (*SMALL, "--model", "scripted", "--url", f"{provider.url}/v1", *more)


def test_a_model_acts_with_recall_beside_an_uncompacted_control(monkeypatch):
    monkeypatch.setenv("BACKFOLD_SUMMARIZER_KEY", "not-for-this-model")
    with Provider(reader) as provider:
        policies = ("--policy", "fold", "--policy", f"{OUTSIDE}:newest")
        report = run_json(*acting(provider, *policies))["policies"]
    fold, newest, control = ([t["action"] for t in each["trials"]] for each in report.values())
    assert [(a["right_tool"], a["right"], a["recalls"]) for a in fold] == [(True, [*KINDS], 1)] * 3
    assert [(a["right"], a["recalls"]) for a in control] == [([*KINDS], 0)] * 3
    assert [(a["right_tool"], a["right"]) for a in newest] == [(False, [])] * 3
    assert not any(seen.refused or "authorization" in seen.headers for seen in provider.seen)


def test_a_control_past_the_models_window_says_what_to_do():
    with Provider(reader, window=8_000) as provider:
        whole = run(*acting(provider, "--policy", "fold"))
        bare = run(*acting(provider, "--policy", "fold", "--control", "bare"))
    assert "--control bare" in whole.stderr
    assert re.search(r"uncompacted +\| +3/3", bare.stdout)


def test_an_interrupted_run_resumes_without_repeating_a_call(tmp_path):
    log = tmp_path / "run.jsonl"
    arguments = ("--policy", "fold", "--no-recall", "--resume", log)
    with Provider(lambda seen: reader(seen) if len(down.seen) < 4 else Raw(503)) as down:
        assert "HTTP 503" in run(*acting(down, *arguments)).stderr
    saved = log.read_bytes().replace(b"\n", b"\r\n")
    log.write_bytes(b"\xef\xbb\xbf" + saved + b'\n{"conditions": {"wind')
    with Provider(reader) as provider:
        resumed = run_json(*acting(provider, *arguments))
        assert len(provider.seen) == 3
        assert resumed == run_json(*acting(provider, *arguments[:3]))
        assert resumed == run_json(*acting(provider, *arguments))
        assert len(provider.seen) == 3 + 6


def test_a_log_of_other_settings_or_another_file_is_left_alone(tmp_path):
    log, other = tmp_path / "run.jsonl", tmp_path / "session.jsonl"
    findings("fold", "--resume", log)
    other.write_text('{"role": "user"}')
    assert "another cuts" in run(*SMALL, "--cuts", 4, "--resume", log).stderr
    assert "not a log" in run(*SMALL, "--resume", other).stderr
    assert other.read_text() == '{"role": "user"}'
