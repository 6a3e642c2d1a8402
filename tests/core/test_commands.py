"""`backfold compact`, `search` and `recall`."""

import gzip
import json

import pytest
from click.testing import CliRunner

from backfold.cli import main
from tests.policies.conversations import chat, output, turns, user
from tests.support.formats import FORMATS, convert
from tests.support.validators import problems, size


def run(*arguments, given=None):
    return CliRunner().invoke(main, list(map(str, arguments)), given, catch_exceptions=False)


@pytest.mark.parametrize("format", FORMATS)
def test_what_compact_archives_can_be_found_and_read(format, tmp_path):
    file = tmp_path / "talk.json.gz"
    file.write_bytes(gzip.compress(json.dumps(convert(chat(turns(8)), format)).encode()))
    outcome = run("compact", file, "--window", "16k")
    request = json.loads(outcome.stdout)
    assert problems(request, format) == [] and size(request, format) < 14_000
    assert all(word in outcome.stderr for word in ("Before:", "After:", "shortened 0, archived"))
    address = run("search", "file0x1", "line", "99").stdout.split()[0]
    assert run("recall", address).stdout == output("file0x1")
    assert run("recall", address, "--offset", 8, "--limit", 6).stdout == "line 0"


def test_a_list_of_messages_on_standard_input_that_fits_comes_back_whole():
    messages = turns(1)
    outcome = run("compact", "-", "--window", 64_000, given=json.dumps(messages))
    assert json.loads(outcome.stdout) == {"messages": messages} and "Untouched" in outcome.stderr


@pytest.mark.parametrize(
    ("given", "options", "words"),
    [
        ("Hello there", [], "JSON"),
        ('{"name": "x"}', [], "format is unknown"),
        ('{"messages": []}', [], "no messages"),
        (json.dumps(convert(chat(turns(1)), "gemini")), ["--format", "chat"], "Set the format"),
        (
            json.dumps([{"role": "system", "content": output(1, 900)}, user("Hi")]),
            [],
            "system text",
        ),
    ],
    ids=["text", "unknown", "empty", "other format", "no room"],
)
def test_bad_input_gets_one_line_and_a_failing_status(given, options, words):
    outcome = run("compact", "-", "--window", "8k", *options, given=given)
    assert outcome.exit_code == 1 and outcome.stdout == ""
    assert outcome.stderr.count("\n") == 1 and words in outcome.stderr


def test_a_miss_is_said_plainly():
    assert (run("search", "zebra").exit_code, run("search", "zebra", "--json").stdout) == (
        1,
        "[]\n",
    )
    assert "is not an address" in run("recall", "zebra").stderr
    assert run("recall", "m0123456789ab").exit_code == 1
