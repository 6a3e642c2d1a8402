"""Replays the whole corpus in the other three formats: `python -m tests.wire.replay`."""

import sys
from collections import Counter

import tests.conftest  # noqa: F401  (finds the tokenizer's vocabulary)
from backfold import Compactor
from tests.support.formats import FORMATS, ITEMS, convert, steps
from tests.support.shared import CORPUS, load_chat
from tests.support.validators import problems, size

RESERVE = 4_000
FAILURES = ("invalid", "over the limit", "prefix broken")


def replay(path, format, window):
    """Counts by name. Each request's true size is reported back, as a provider would."""
    compactor, previous = Compactor(window, reserve=RESERVE, format=format), []
    counts = Counter()
    for body in steps(convert(load_chat(path), format), format):
        prepared = compactor.prepare(body)
        current, tokens = prepared.request[ITEMS[format]], size(prepared.request, format)
        usage = {"usage": {"input_tokens": tokens}, "usageMetadata": {"promptTokenCount": tokens}}
        compactor.observe(prepared, usage)
        counts["requests"] += 1
        counts["cuts"] += prepared.compacted
        counts["invalid"] += prepared.changed and bool(problems(prepared.request, format))
        counts["over the limit"] += tokens > window - RESERVE
        counts["prefix broken"] += not prepared.compacted and current[: len(previous)] != previous
        previous = current
    return counts


def main():
    if not CORPUS:
        sys.exit("No corpus. Set BACKFOLD_SHARED to the folder that holds it.")
    columns, failed = ("requests", "cuts", *FAILURES), False
    print("| format | window | " + " | ".join(columns) + " |\n|---" + "|--:" * 6 + "|")
    for format in FORMATS[1:]:
        for window in (64_000, 128_000):
            total = Counter()
            for path in CORPUS:
                total += (counts := replay(path, format, window))
                if any(counts[name] for name in FAILURES):
                    failed = True
                    print(path.name, format, window, dict(counts), file=sys.stderr)
            cells = " | ".join(f"{total[name]:,}" for name in columns)
            print(f"| {format} | {window:,} | {cells} |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
