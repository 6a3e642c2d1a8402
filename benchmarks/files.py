"""Importers and the commands that read files, against `json.loads`: `python -m benchmarks.files`.

The input is a synthetic coding session, written out as each agent stores it, at one size and at
ten times that. Times are CPU times, the best of three, without the interpreter's start. Memory is
the peak of a fresh process on the large input, above one that only imported the same modules.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path

import click

from backfold import transcripts
from backfold.cli import main as backfold
from tests.transcripts import sessions

IDS = re.compile(r'"([cemr]\d+|prt_c\d)"')
FOLD = ("--policy", "fold", "--window", "128k")
COMMANDS = {
    "compact": ("compact", "--window", "128k", "--store", "{folder}/{run}.db"),
    "explain": ("explain",),
    "explain --policy fold": ("explain", *FOLD),
    "report": ("report", "-o", "{folder}/report.html"),
    "report --policy fold": ("report", *FOLD, "-o", "{folder}/report.html"),
}
TURNS_A_CUT = 40
LONG_LINES = ("```bash\n", "<user_input ", "<mode_notice>", "<think>", "// ", " ", "a_", "\\", "[")


def listing(chance):
    words = [f"{stem}_{chance.randrange(3_000)}" for stem in ("row", "sum", "fee") * 20]
    lines = ("    {} = {}({}, rounding=2)".format(*chance.sample(words, 3)) for _ in range(90))
    return "\n".join(lines)


def repeated(records, turns, is_cut=lambda record: False):
    """The sample session over and over, each time with ids and file contents of its own."""
    chance, files, records = random.Random(0), [], list(records)
    for turn in range(turns):
        files.append(listing(chance))
        cuts = turn % TURNS_A_CUT == TURNS_A_CUT - 1
        text = json.dumps([record for record in records if cuts or not is_cut(record)])
        text = IDS.sub(rf'"\1_{turn}"', text).replace(sessions.GOOD, json.dumps(files[-1])[1:-1])
        text = text.replace("b.py", chance.choice(files)[4:].partition("\n")[0])
        yield from json.loads(text)


def rechained(records, key, parent):
    records = list(records)
    for before, record in zip([{}, *records], records, strict=False):
        record[parent] = before.get(key)
    return records


def session(agent, turns):
    if agent == "Claude Code":
        lines = repeated(sessions.claude_code(), turns, lambda line: line["uuid"] in ("e7", "e8"))
        return rechained(lines, "uuid", "parentUuid")
    if agent == "Pi":
        header, *entries = sessions.pi()
        return [
            header,
            *rechained(repeated(entries, turns, lambda e: "summary" in e), "id", "parentId"),
        ]
    if agent == "OpenHands":
        return rechained(repeated(openhands_events(), turns), "id", "parent_id")
    if agent == "LangChain":
        return {"messages": list(repeated(langchain_messages(), turns))}
    if agent == "chat request":
        return {"messages": list(repeated(sessions.chat(), turns))}
    value = sessions.SESSIONS[agent]()

    def is_cut(record):
        return sessions.SUMMARY in str(record) or "compaction" in str(record)

    if isinstance(value, list):
        return list(repeated(value, turns, is_cut))
    holder = value.get("response", value)
    key = next(key for key, held in holder.items() if isinstance(held, list))
    holder[key] = list(repeated(holder[key], turns, is_cut))
    return value


def openhands_events():
    for number, message in enumerate(sessions.chat()):
        event = {"id": f"e{number}", "source": "agent", "kind": "MessageEvent"}
        message["content"] = sessions.text(message["content"])
        if message["role"] == "tool":
            yield {
                **event,
                **message,
                "kind": "ObservationEvent",
                "observation": {**message},
                "content": None,
            }
        elif "tool_calls" not in message:
            yield {**event, "llm_message": message}
        for call in message.get("tool_calls", ()):
            asked = {"tool_call": {"id": call["id"], **call["function"]}, "llm_response_id": "r1"}
            yield {**event, **asked, "id": call["id"], "kind": "ActionEvent"}


def langchain_messages():
    kinds = {"user": "human", "assistant": "ai", "tool": "tool"}
    return [{"type": kinds[message.pop("role")], "data": message} for message in sessions.chat()]


def cpu(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def perform(job, path):
    if job not in COMMANDS:
        transcripts.load(path)
        return
    name, *more = (each.format(folder=path.parent, run=time.time_ns()) for each in COMMANDS[job])
    with Path(os.devnull).open("w") as sink, redirect_stdout(sink), redirect_stderr(sink):
        backfold([name, str(path), *more], standalone_mode=False)


def peak_bytes():
    """Linux's own figure, since `getrusage` counts the parent's memory from before `exec`."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def growth_in_memory(job, path):
    for module in ("compact", "explain", "report"):
        import_module(f"backfold.cli.{module}")
    before = peak_bytes()
    perform(job, Path(path))
    return peak_bytes() - before


def row(job, paths):
    """Each file is also parsed once as one document, which is the yardstick."""
    cells, times = [job], []
    for path in paths:
        document = b"[" + b",".join(path.read_bytes().splitlines()) + b"]"
        times.append(cpu(lambda path=path: perform(job, path), 2 if job in COMMANDS else 3))
        parsing = cpu(lambda document=document: json.loads(document))
        cells += (
            f"{len(document) / 1e6:.1f}",
            f"{times[-1] * 1e3:,.0f}",
            f"{times[-1] / parsing:.1f}",
        )
    assert len(transcripts.load(paths[-1]).body["messages"]) >= 5 * int(paths[-1].name)
    code = "import sys, benchmarks.files as b; print(b.growth_in_memory(*sys.argv[1:]))"
    memory = int(subprocess.check_output([sys.executable, "-c", code, job, paths[-1]]))
    return [*cells, f"{times[1] / times[0]:.1f}", f"{memory / len(document):.1f}"]


def long_line_growth(folder):
    """The worst growth in time when one awkward line, in every place, is ten times as long."""
    worst = 0.0
    for unit in LONG_LINES:
        times = []
        for length in (20_000, 200_000):
            awkward = json.dumps(unit * (length // len(unit)))[1:-1]
            sidecar = {"source_message_count": 1, "source_prefix_hash": "x"}
            sessions.saved(folder, sidecar, "line.compaction.json")
            spent = 0.0
            for make in sessions.SESSIONS.values():
                text = sessions.dumped(make())
                for word in (sessions.ASK, sessions.FOUND, sessions.GOOD):
                    text = text.replace(word, awkward)
                (path := folder / "line.messages.json").write_text(text, "utf-8")
                spent += cpu(lambda path=path: perform("load", path), 2)
            times.append(spent)
        worst = max(worst, times[1] / times[0])
    return worst


def print_table(headings, rows):
    print(f"| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for cells in rows:
        print(f"| {' | '.join(cells)} |", flush=True)


@click.command()
@click.option(
    "--turns", default=200, show_default=True, help="In the small input; 7 messages each."
)
def main(turns):
    agents = sorted([*sessions.SESSIONS, "OpenHands", "LangChain"], key=str.lower)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def written(agent):
            return [sessions.saved(folder, session(agent, n), f"{n}") for n in (turns, 10 * turns)]

        def rows():
            yield from (row(agent, written(agent)) for agent in [*agents, "chat request"])
            paths = written("Claude Code")
            yield from (row(command, paths) for command in COMMANDS)

        sizes = [
            f"{size} {what}" for size in ("Small", "Large") for what in ("MB", "ms", "x loads")
        ]
        print_table(["Importer or command", *sizes, "Growth", "Memory / input"], rows())
        growth = long_line_growth(folder)
        print(f"\nA line ten times as long takes at most {growth:.1f} times as long to import.")


if __name__ == "__main__":
    main()
