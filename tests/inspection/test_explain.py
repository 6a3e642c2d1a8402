"""`backfold explain`, as people and scripts call it."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest

from backfold import Compactor
from tests.inspection.work import answer, line, run, session
from tests.transcripts import sessions
from tests.transcripts.sessions import AGAIN, GOOD, SUMMARY, saved

FOLD = ("--policy", "fold", "--window", "8k")
ESCAPES = "\x1b]0;owned\x07\x1b[2J\x9b31m\u202e[bold red]x[/]"


@pytest.fixture
def claude(tmp_path):
    return saved(tmp_path, sessions.claude_code())


def test_it_shows_what_the_agent_itself_did(claude):
    shown = run("explain", claude).stdout
    assert "As Claude Code ran it: 7 messages, 4 steps, 1 cut." in shown
    assert re.search(r"Stored history .* Working view +Request +Fate", shown)
    assert re.search(rf"read +{GOOD} +\d+ +· +· +summarised at cut 1", shown)
    assert re.search(rf"\+ summary +{SUMMARY} +· +(\d+) +\1 +added", shown)
    assert "Its count was 105." in shown


def test_json_and_the_request_follow_the_step(claude):
    early, late = (answer("explain", claude, "--at", step, "--json") for step in (2, -2))
    assert [message["fate"] for message in early["messages"]] == ["kept"] * 4
    assert [message["failed"] for message in early["messages"]] == [False, False, False, True]
    assert [message["fate"] for message in late["messages"]] == [
        *["summarised"] * 5,
        "added",
        "kept",
    ]
    assert [(cut["step"], cut["own_count"]) for cut in late["cuts"]] == [(3, 105)]
    (message,) = answer("explain", claude, "--at", 3, "--request")["messages"]
    assert message == {"role": "user", "content": f"{SUMMARY}\n\n{AGAIN}"}


def test_find_names_the_cut_and_a_command_that_gets_the_text_back(claude):
    shown = run("explain", claude, "--find", "DELIMITER =").stdout
    assert re.search(r"Step +3 +left the request at cut 1", shown)
    assert "At step 4 it is not in the request." in shown
    command = shlex.split(shown.partition("Get it back: backfold")[2])
    assert run(*command).stdout == GOOD
    assert "Nothing holds" in run("explain", claude, "--find", "zebra", status=1).stdout


def test_a_replay_stores_nothing_and_says_when_summaries_are_blank(tmp_path):
    path = saved(tmp_path, session())
    assert "Replayed under fold" in run("explain", path, *FOLD).stdout
    shown = run("explain", path, "--policy", "deepagents", "--window", "8k", "--all").stdout
    assert "summaries are blank" in shown and "Dropped and needed later" in shown
    assert len(re.findall(r"^ *\d+ m[0-9a-f]{12} ", shown, re.MULTILINE)) == 81
    assert list(tmp_path.iterdir()) == [path]


def test_it_explains_a_stored_conversation_up_to_its_last_cut():
    body, cuts = session(), []
    with Compactor(8_000, store=os.environ["BACKFOLD_STORE"]) as compactor:
        for length in range(2, len(body["messages"]) + 1, 2):
            prepared = compactor.prepare({**body, "messages": body["messages"][:length]})
            cuts += [prepared] * prepared.compacted
    head = cuts[-1].fates()[-1].address
    assert len(answer("explain", head, "--json")["cuts"]) == len(cuts) > 1
    assert answer("explain", head, "--request")["messages"] == cuts[-1].request["messages"][1:]
    found = answer("explain", head, "--find", line(5, 19), "--json")
    assert line(5, 19) in run(*found["command"].split()[1:]).stdout
    assert found["command"].startswith("backfold recall m")


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (("--at", 9), "Choose from 1 to 4"),
        (("--policy", "fold"), "window"),
        (("--budget", "5k"), "Add --policy"),
        (("--show", "m0123456789ab"), "--find"),
        (("--find", " "), "Give a word"),
    ],
)
def test_a_mistake_is_answered_with_the_next_step(arguments, advice, claude):
    assert advice in run("explain", claude, *arguments, status=1).stderr


def test_credentials_are_masked_except_where_the_original_is_asked_for(tmp_path):
    body, secret = session(), "correct-horse-77"
    body["messages"][3]["content"] = f'password = "{secret}"'
    body["messages"][-2]["tool_calls"][0]["function"]["arguments"] = f'{{"password": "{secret}"}}'
    arguments = ("explain", saved(tmp_path, body), "--policy", "deepagents", "--window", "8k")
    for more in ("--all", "--json"):
        assert secret not in run(*arguments, more).stdout
    address = answer(*arguments, "--json")["messages"][2]["address"]
    assert secret in run(*arguments, "--show", address).stdout


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")
def test_escapes_in_a_transcript_do_not_reach_the_terminal(tmp_path):
    hostile = sessions.dumped(sessions.claude_code())
    quoted = sessions.dumped({"": ESCAPES})[6:-3]
    for word in (GOOD, SUMMARY, '"read'):
        hostile = hostile.replace(word, word + quoted)
    (path := tmp_path / "a\x1b[2J.jsonl").write_text(hostile, "utf-8")
    address = answer("explain", path, "--json")["messages"][2]["address"]
    for more in (["--all"], ["--find", "owned"], ["--show", address], ["--request", "--at", "2"]):
        shown = on_a_terminal("explain", path, *more)
        assert "owned" in shown
        uncoloured = re.sub(r"\x1b\[[0-9;]*m", "", shown)
        assert not re.search("[\x1b\x07\x9b\u202e]", uncoloured)
    assert "[bold red]x[/]" in shown


def on_a_terminal(*arguments):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "backfold", *arguments]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "140", "PYTHONUTF8": "1"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        output = b""
        with suppress(OSError):  # Linux ends a closed terminal with an error.
            while chunk := os.read(ours, 65_536):
                output += chunk
    os.close(ours)
    assert process.returncode == 0, output
    return output.decode()
