import json
import re
import sys

import pytest

from backfold.core.messages import Call
from backfold.evaluation.chat_form import chat_form, reply, result
from backfold.evaluation.contestants import DEFAULT_POLICIES
from backfold.transcripts import Transcript
from tests.evaluation.commands import OUTSIDE, run, run_json
from tests.support.formats import FORMATS, convert
from tests.support.provider import Provider, Say

LINE = 'if total < limit and name == "first_shard": return'
SYSTEM = {"role": "system", "content": "Be careful."}


def session(steps=30, system=SYSTEM):
    """Its last call needs one line and one name from the first result."""
    messages = [system, {"role": "user", "content": "Mend the sharding, and keep the API."}]
    for n in range(steps):
        output = f"{LINE}\n" * (n == 0) + f"step {n} went well enough, said the tool\n" * 80
        messages += [reply("", Call(f"c{n}", "run", f'{{"n":{n}}}')), result(f"c{n}", output)]
    last = Call("last", "edit", json.dumps({"old": LINE}, separators=(",", ":")))
    return {"messages": [*messages, reply("", last), result("last", "Done.")]}


@pytest.fixture
def save(tmp_path):
    def write(body, name="session.json"):
        (tmp_path / name).write_text(json.dumps(body))
        return tmp_path / name

    return write


def figures(file, policy, *more, window=8_000):
    report = run_json("compare", file, "--window", window, "--policy", policy, *more)
    return report["policies"][policy]


def test_by_default_fold_and_the_seven_ported_policies_are_compared(save):
    policies = run_json("compare", save(session()), "--window", "8k")["policies"]
    assert tuple(policies) == DEFAULT_POLICIES
    assert len(policies) == 8
    for each in policies.values():
        assert (each["requests"], each["invalid"], each["too_large"], each["failed"]) == (
            31,
            0,
            0,
            0,
        )
        assert each["cuts"] > 0


def test_a_dropped_line_name_and_prompt_are_counted(save):
    found = figures(save(session()), f"{OUTSIDE}:newest")
    assert found["needed"] == {"lines": 1, "names": 1, "prompts": found["judged"]}
    assert found["missed"] == found["missed_at_best"] == found["needed"]
    assert (found["invalid"], found["too_large"]) == (0, 0)


def test_doing_nothing_misses_nothing_and_is_too_large(save):
    found = figures(save(session()), "none")
    assert found["too_large"] == found["judged"] > 0
    assert not any(found["missed"].values())


def test_the_bill_prices_the_shared_prefix_as_cached(save):
    ten_tokens = "one two three four five six"
    turns = [{"role": role, "content": ten_tokens} for role in ("user", "assistant") * 2]
    found = figures(save({"messages": turns}), "none", "--tokenizer", "o200k_base")
    assert found["billed"] == round(1.25 * 10 + 0.1 * 10 + 1.25 * 20)


def test_a_known_model_gives_the_bill_in_money(save):
    found = figures(save(session()), "fold", "--model", "claude-sonnet-4-5")
    assert found["money"] == pytest.approx(found["billed"] * 3 / 1e6, rel=0.001)
    assert figures(save({**session(), "model": "claude-sonnet-4-5"}), "fold") == found
    assert figures(save({**session(), "model": "home-made"}), "fold")["money"] is None


def test_without_a_summariser_both_bounds_are_given(save):
    file = save(session())
    found = figures(file, "deepagents")
    assert found["summaries"] > 1
    assert (found["missed_at_best"]["lines"], found["missed"]["lines"]) == (0, 1)
    shown = run("compare", file, "--window", 8_000, "--policy", "deepagents").stdout
    assert "0.0–100.0" in shown
    assert "No summariser ran" in shown


def test_the_best_case_credits_only_what_the_summariser_was_shown(save):
    body = session(60)
    first = body["messages"][3]
    first["content"] = "a line that comes first\n" * 100 + first["content"]
    found = figures(save(body), "pi", window=48_000)
    assert found["rescues"] == 0
    assert found["missed_at_best"] == {"lines": 1, "names": 1, "prompts": 0}


def test_a_real_summariser_gives_one_figure(save):
    with Provider(lambda seen: Say(f"The code had this line: {LINE}")) as provider:
        named = ("--summarizer", f"{provider.url}/v1", "--summarizer-model", "any")
        found = figures(save(session()), "deepagents", *named)
    assert 0 < found["summaries"] <= len(provider.seen)
    assert found["missed"] == found["missed_at_best"]
    assert (found["missed"]["lines"], found["missed"]["prompts"] > 0) == (0, True)


def test_a_rescue_is_shown_and_not_credited_in_silence(save):
    file = save(session())
    found = figures(file, "pi")  # Its 20,000-token tail cannot fit.
    assert found["rescues"] == found["cuts"] > 0
    assert found["judged_on_rescue"] == found["judged"]
    assert "(100%)" in run("compare", file, "--window", 8_000, "--policy", "pi").stdout
    assert figures(file, "fold")["rescues"] == 0


def test_a_transcript_with_no_room_is_left_out_for_all(save):
    crowded = save(session(system={"role": "system", "content": "rule " * 7_000}), "crowded.json")
    both = ("compare", crowded, save(session()), "--window", 8_000)
    report = run_json(*both)
    assert [each["name"] for each in report["left_out"]] == ["crowded.json"]
    assert {len(each["transcripts"]) for each in report["policies"].values()} == {1}
    assert "Left out crowded.json: its system text" in run(*both, "--policy", "fold").stdout
    alone = run("compare", crowded, "--window", 8_000)
    assert (alone.exit_code, "leaves no room" in alone.stderr) == (1, True)


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_is_measured_as_the_same_chat(format):
    body = session(3)
    body["messages"][2]["content"] = "I will look."
    converted = chat_form(Transcript("x", format, convert(body, format)))
    assert converted["messages"] == body["messages"]


def test_editing_in_place_is_seen_and_spoils_nobody_else(save):
    policies = ("--policy", f"{OUTSIDE}:edits_in_place", "--policy", "none")
    report = run_json("compare", save(session()), "--window", 8_000, *policies)
    editor, passive = report["policies"].values()
    assert (editor["missed"]["lines"], passive["missed"]["lines"]) == (1, 0)


def test_a_crash_misses_everything_and_is_shown_as_text(save, tmp_path):
    file, page, policy = save(session()), tmp_path / "page.html", f"{OUTSIDE}:crashes"
    found = figures(file, policy)
    assert (found["failed"], found["missed"]) == (29, found["needed"])
    shown = run("compare", file, "--window", 8_000, "--policy", policy, "-o", page).stdout
    assert "first failed with KeyError" in shown
    assert "\x1b" not in shown
    assert "&lt;b&gt;oops" in page.read_text()


def test_the_page_plots_misses_against_the_bill(save, tmp_path):
    page = tmp_path / "page.html"
    policies = ("--policy", "none", "--policy", f"{OUTSIDE}:newest")
    report = run_json("compare", save(session()), "--window", 8_000, *policies, "-o", page)
    point = r'translate\(([\d.]+)\).*?<circle cy="([\d.]+)"'
    (x1, y1), (x2, y2) = re.findall(point, page.read_text(), re.DOTALL)[:2]
    whole, cut = (each["billed"] for each in report["policies"].values())
    assert (float(x1) - float(x2)) * (whole - cut) > 0
    assert float(y2) < float(y1)
    assert "http" not in page.read_text().replace("http-equiv", "")


def test_a_compactor_in_the_current_folder_is_found(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "my_own.py").write_text("from backfold.policies import Pi\npolicy = Pi()")
    assert figures(save(session()), "my_own:policy")["cuts"] > 0


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("--policy", "folde"), "Choose from fold"),
        (("--policy", "nowhere:compact"), "PYTHONPATH"),
        (("--policy", "math:pi"), "is no compactor"),
        (("--model", "no-such-model"), "No price is known"),
        (("--tokenizer", "no-such-encoding"), "leave out --tokenizer"),
        (("--reserve", "9k"), "Lower it"),
    ],
)
def test_a_wrong_setting_names_the_next_step(save, arguments, advice):
    outcome = run("compare", save(session(2)), "--window", 8_000, *arguments)
    assert (outcome.exit_code, advice in outcome.stderr) == (1, True)


def test_the_page_never_overwrites_a_transcript(save):
    file = save(session(2))
    assert run("compare", file, "--window", 8_000, "-o", file).exit_code == 1
    (other := file.with_name("other.json")).write_text(file.read_text())
    assert run("compare", "--window", 8_000, "-o", file, other).exit_code == 1  # As `-o *` gives.
    assert json.loads(file.read_text()) == session(2)
