"""Does any pattern take more than linear time on a long line? python -m benchmarks.long_lines

Each line repeats one piece: a mark, or a word of the pattern, so that it keeps almost matching.
Every compiled pattern of the product searches such lines. Then whole steps are timed, with the
line as a prompt, a command, a path, a patch and a result.
"""

import gc
import json
import pkgutil
import re
import sys
import time
from functools import partial
from importlib import import_module

import backfold
from backfold import Compactor

SHORT, LONG = 4_000, 32_000
WORST_GROWTH = 2.5 * LONG / SHORT
NOTICEABLE_SECONDS = 0.02
MARKS = (*" \t\n\r<>[](){}'\"`\\/.:-_=|&#@*$0aA", "1: ", "<a ", "</a>", "<<a\n", "a-", "a/", "\\n")


def patterns():
    for module in pkgutil.walk_packages(backfold.__path__, "backfold."):
        if not module.name.startswith(("backfold.__main__", "backfold.adapters")):
            for value in vars(import_module(module.name)).values():
                nested = value.values() if isinstance(value, dict) else [value]
                yield from (each for each in nested if isinstance(each, re.Pattern))


def pieces(*patterns):
    sources = " ".join(re.sub(r"\\\w", " ", str(each.pattern)) for each in patterns)
    words = set(re.findall(r"[A-Za-z][A-Za-z_ ]{2,30}", sources))
    return sorted({*MARKS, *(form % word for word in words for form in ("%s", "%s: ", "<%s>"))})


def search(pattern, line):
    pattern.findall(line.encode() if isinstance(pattern.pattern, bytes) else line)


def step(line):
    calls = {
        "bash": {"command": line},
        "read": {"path": line},
        "edit": {"path": "a", "old_string": line, "new_string": "b"},
        "apply_patch": {"input": f"*** Update File: a\n{line}"},
    }
    messages = [{"role": "user", "content": line}]
    for name, arguments in calls.items():
        function = {"name": name, "arguments": json.dumps(arguments)}
        asked = [{"id": name, "type": "function", "function": function}]
        messages.append({"role": "assistant", "tool_calls": asked})
        messages.append({"role": "tool", "tool_call_id": name, "content": line})
    with Compactor(8_000) as compactor:
        compactor.prepare({"messages": [*messages, {"role": "user", "content": "Go. " * 3_000}]})


def seconds(work, piece, chars):
    line = piece * (chars // len(piece))
    start = time.process_time()
    work(line)
    return time.process_time() - start


def growth(work, piece):
    if (long := seconds(work, piece, LONG)) < NOTICEABLE_SECONDS:
        return 0
    if (first := long / seconds(work, piece, SHORT)) <= WORST_GROWTH:
        return first
    return min(long, seconds(work, piece, LONG)) / seconds(work, piece, SHORT)


if __name__ == "__main__":
    every = set(patterns())
    trials = [(p.pattern[:60], partial(search, p), piece) for p in every for piece in pieces(p)]
    trials += [("a step", step, piece) for piece in MARKS]
    gc.freeze()
    slow = [
        f"{name} on {piece!r}" for name, work, piece in trials if growth(work, piece) > WORST_GROWTH
    ]
    print(f"{len(every)} patterns and {len(trials):,} lines, of {SHORT:,} and {LONG:,} characters.")
    print("\n".join(slow) or f"None took over {WORST_GROWTH:.0f} times as long at the larger size.")
    sys.exit(bool(slow))
