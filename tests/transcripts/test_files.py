"""Files as people really save them, files past the limits, and files that are nonsense."""

import copy
import gzip
import json
import random
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from backfold import BackfoldError
from backfold.core.errors import FormatError, LimitError
from backfold.core.limits import MAX_BODY_BYTES, MAX_DEPTH, MAX_MESSAGES
from backfold.inspection.account import as_json
from backfold.inspection.timeline import recorded
from backfold.report.records import records
from backfold.transcripts import load
from backfold.transcripts.files import MAX_MARKS
from tests.inspection.work import run
from tests.transcripts import sessions
from tests.transcripts.sessions import SAMPLES, SESSIONS, dumped, sample, saved

WAYS = {
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "comment": lambda text: f"// From a gist\n{json.dumps(parsed(text), indent=2)}".encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "jq": lambda text: "\n".join(json.dumps(r, indent=2) for r in parsed(text)).encode(),
    "jq -s": lambda text: json.dumps(parsed(text), indent=2).encode(),
}


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "session"


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("agent", ["Pi", "OpenCode"])
def test_however_it_was_saved_it_reads_the_same(agent, way, path):
    clean = load(saved(path.parent, SESSIONS[agent]()))
    path.write_bytes(WAYS[way](dumped(SESSIONS[agent]())))
    assert load(path) == clean


@pytest.mark.parametrize("words", ["é", "naïve → 🙂 " + "x" * 300, "数据\\🙂\u2028"])
def test_text_in_any_script_survives_however_the_file_is_divided(words, path):
    body = {"messages": [{"role": "user", "content": words * 5_000}]}
    assert load(saved(path.parent, body)).body == body


def test_a_file_cut_off_at_any_byte_gives_its_whole_lines(path):
    entries = sessions.pi()
    start, whole = len(dumped(entries[:-2]).encode()), dumped(entries[:-1]).encode()
    clean = load(saved(path.parent, entries[:-2]))
    for length in range(start + 1, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert load(path) == replace(clean, notes=("Line 8 is unfinished and was left out.",))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "it is empty"),
        (dumped(sessions.pi())[:-1].encode() + b",\n", "line 9 is not valid JSON"),
        (dumped(sessions.pi()).replace('"e3"', "e3", 1).encode(), "line 5 is not valid JSON"),
        (dumped(sessions.opencode())[:-40].encode(), "being written"),
        (dumped(sessions.pi()).encode("cp1252", "replace"), "Save it as UTF-8"),
        (gzip.compress(dumped(sessions.pi()).encode())[:-9], "gzip data is damaged"),
        (dumped(sessions.pi()[:1]).encode(), "no message to it yet"),
        (dumped(sessions.pi()).replace("toolCallId", "x").encode(), "'toolCallId' is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_told_why(contents, cause, path):
    path.write_bytes(contents)
    with pytest.raises(FormatError, match=cause):
        load(path)


def test_compact_takes_an_agent_s_file_and_standard_input(path):
    saved(path.parent, sessions.codex())
    command = [sys.executable, "-m", "backfold", "compact", "-", "--window", "8k"]
    piped = subprocess.run(command, input=path.read_bytes(), capture_output=True, check=True)
    assert json.loads(piped.stdout) == load(path).body
    assert "Check the path" in run("compact", path / "x", status=1).stderr


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 100_000])
@pytest.mark.parametrize("where", ["arguments", "envelope", "message"])
def test_deep_nesting_is_refused(where, depth, path):
    plain = {"messages": [{"role": "user", "content": "Hi", "x": 0}], "metadata": 1}
    text = dumped(sessions.pi() if where == "arguments" else plain)
    old = {"arguments": '"a.py"', "envelope": "1", "message": "0"}[where]
    path.write_text(text.replace(old, "[" * depth + "]" * depth), "utf-8")
    assert f"over {MAX_DEPTH} levels" in run("explain", path, status=1).stderr


def test_too_many_messages_are_refused(path):
    messages = [{"role": "user", "content": "x"}] * (MAX_MESSAGES + 1)
    for key in ("traj", "messages"):
        saved(path.parent, {key: messages})
        assert f"over {MAX_MESSAGES:,} messages" in run("explain", path, status=1).stderr


def test_a_large_file_is_refused_unread(path):
    with path.open("wb") as file:
        file.truncate(MAX_BODY_BYTES + 1)
    with pytest.raises(LimitError, match="MiB"):
        load(path)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.parametrize(
    ("unit", "megabytes", "cause"),
    [(b" ", 8_000, "MiB"), (b"{},", 3 * MAX_MARKS // 2**20, "JSON values")],
)
def test_a_small_archive_of_a_vast_file_is_refused_under_a_cap_on_memory(
    unit, megabytes, cause, path
):
    path.write_bytes(gzip.compress(unit * (2**20 // len(unit))) * megabytes)
    cap = f"import resource; resource.setrlimit(resource.RLIMIT_AS, ({2 * MAX_BODY_BYTES},) * 2)"
    command = [sys.executable, "-c", f"{cap}; from backfold.cli import main; main()", "compact"]
    result = subprocess.run([*command, path], capture_output=True, text=True, check=False)
    assert result.returncode == 1 and cause in result.stderr and "Traceback" not in result.stderr


ODD = (None, True, -1, 2**70, 1.5, "", "x", "\ud800", [], [None], [[]], ["x"], {}, {"type": "text"})


def seeds():
    events = [json.loads(v) for k, v in sample("openhands.files").items() if k.startswith("events")]
    return {
        **{agent: make() for agent, make in SESSIONS.items()},
        "OpenHands": events[:26],
        "LangChain": sample("langchain.messages")[:8],
        "Deep Agents": {**(state := sample("deepagents.state")), "messages": state["messages"][:8]},
        "request": {"model": "m", "messages": sessions.chat(), "tools": [{"type": "function"}]},
    }


def places(value):
    for key in range(len(value)) if isinstance(value, list) else list(value):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutated(value, rng):
    value = copy.deepcopy(value)
    for _ in range(rng.randint(1, 3)):
        holder, key = rng.choice(found := list(places(value)) or [([0], 0)])
        other, other_key = rng.choice(found)
        if (draw := rng.random()) < 0.3:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(rng.choice(ODD) if draw < 0.7 else other[other_key])
    return value


def look_at(path):
    """All that the commands do with a file. Only our own errors may come out."""
    with suppress(BackfoldError):
        timeline = recorded(load(path))
        last = timeline.step(-1)
        json.dumps([as_json(timeline, last), timeline.request(last), *records(timeline)])
        return True
    return False


@pytest.mark.parametrize(("agent", "value"), seeds().items(), ids=list(seeds()))
def test_mutated_files_are_read_or_refused(agent, value, path, rounds=60):
    rng, read = random.Random(agent), 0
    for _ in range(rounds):
        records = mutated(value, rng)
        data = bytearray(json.dumps(records).encode())
        if rng.random() < 0.1:
            data[rng.randrange(len(data))] = rng.randrange(256)
        path.write_bytes(data)
        read += look_at(path)
    assert 0 < read < rounds


def test_mutated_checkpoint_databases_are_read_or_refused(path, rounds=12):
    rng, whole = random.Random(0), gzip.decompress((SAMPLES / "deepagents.db.gz").read_bytes())
    outcomes = set()
    for _ in range(rounds):
        path.write_bytes(whole)
        with closing(sqlite3.connect(path)) as database, database:
            query = (
                "SELECT rowid, value FROM writes WHERE channel = 'messages' AND thread_id = 'deep'"
            )
            row, blob = rng.choice(database.execute(query).fetchall())
            at = rng.randrange(len(blob))
            blob = blob[:at] + rng.randbytes(rng.choice((1, 1, 2))) + blob[at + 1 :]
            database.execute("UPDATE writes SET value = ? WHERE rowid = ?", (blob, row))
        outcomes.add(look_at(path))
    assert outcomes == {True, False}
