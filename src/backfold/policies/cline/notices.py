"""What Cline says of work that it drops: paths, commands and last words, but no results."""

import re
from collections.abc import Iterator, Sequence

from backfold.core.messages import Call, Json, Result
from backfold.policies import javascript, ported
from backfold.policies.cline.entries import Entry

LEAD = "Context was compacted. After the message above you did the following, now dropped."
READER, EDITORS, RUNNER = "read_files", ("editor", "apply_patch"), "run_commands"
COMMAND_CHARS = 100
_PATH_KEYS = ("path", "file_path", "target_file", "new_file_path", "old_file_path")
_CHANGED_LINE = re.compile(r"^[+-](\d{1,9}): ", re.MULTILINE)


def notice(gap: Sequence[Entry], responses: Sequence[str]) -> str:
    """Empty if there is nothing to report."""
    steps = ported.grouped([row for entry in gap for row in entry.rows])
    calls = [pair for step in steps for pair in ported.answers(step)]
    lists = {
        "Files read": [read for call, _ in calls if call.name == READER for read in _reads(call)],
        "Files edited": [
            path + _changed_lines(result)
            for call, result in sorted(calls, key=lambda pair: pair[1] is None)
            if call.name in EDITORS
            for path in paths(call.arguments)[:1]
        ],
        "Commands ran": [
            line for call, _ in calls if call.name == RUNNER for line in _commands(call)
        ],
    }
    if not responses and not any(lists.values()):
        return ""
    sections = [f"{title}:\n" + "\n".join(dict.fromkeys(each)) for title, each in lists.items()]
    sections += ["Your recent responses:\n" + "\n---\n".join(responses)] if responses else []
    body = ported.inert("\n\n".join(sections), "SYSTEM_NOTICE")
    return f"<SYSTEM_NOTICE>\n{LEAD}\n{body}</SYSTEM_NOTICE>"


def paths(arguments: Json) -> list[str]:
    found = [arguments.get(key) for key in _PATH_KEYS]
    found += (file.get("path") for file in _listed(arguments, "files") if isinstance(file, dict))
    return _texts(found + _listed(arguments, "file_paths"))


def _reads(call: Call) -> Iterator[str]:
    arguments = call.arguments
    if not (files := [file for file in _listed(arguments, "files") if isinstance(file, dict)]):
        yield from paths(arguments)
    for file in files:
        start, end = file.get("start_line"), file.get("end_line")
        lines = f":{start}-{end}" if type(start) is type(end) is int else ""
        yield from (path + lines for path in _texts([file.get("path")]))


def _changed_lines(result: Result | None) -> str:
    if result is None:
        return ""
    inner = Call("", "", result.text).arguments.get("result")
    text = inner if isinstance(inner, str) else result.text
    numbers = list(map(int, _CHANGED_LINE.findall(text)))
    return f":{min(numbers)}-{max(numbers)}" if numbers else ""


def _commands(call: Call) -> Iterator[str]:
    for command in _texts(_listed(call.arguments, "commands")):
        more = "..." if javascript.length(command) > COMMAND_CHARS else ""
        yield javascript.head(command, COMMAND_CHARS) + more


def _listed(arguments: Json, key: str) -> list[object]:
    value = arguments.get(key)
    return value if isinstance(value, list) else []


def _texts(values: Sequence[object]) -> list[str]:
    return [value.strip() for value in values if isinstance(value, str) and value.strip()]
