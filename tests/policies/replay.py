"""Replay transcripts under every policy, with a good, a failing and an empty summariser.

Each request is judged by validators and a tokenizer that share nothing with the product.
The whole corpus:  python -m tests.policies.replay [--format chat] [--window 64000] [FILE...]
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import tests.conftest  # noqa: F401  It tells the tokenizer where its vocabulary is.
from backfold import BudgetError, Compactor
from backfold.policies import POLICIES
from tests.support import formats, validators
from tests.support.shared import CORPUS, load_chat

COMPACTING = [name for name in POLICIES if name != "none"]
RESERVE = 4_000


def good(messages):
    """A stand-in of a summary's usual size. It says nothing about a model's summaries."""
    return f"## Notes\n{messages[-1]['content'][-3_000:]}"


def failing(messages):
    raise RuntimeError("the summariser is down")


def empty(messages):
    return ""


SUMMARIZERS = {summarizer.__name__: summarizer for summarizer in (good, failing, empty)}


def replay(chat, policy, summarizer, window, format="chat"):
    """Counts of requests and of cuts, and a line for each request that broke a promise."""
    counts, faults = Counter(), []
    settings = {"reserve": RESERVE, "policy": policy, "format": format, "summarizer": summarizer}
    with Compactor(window, **settings) as compactor:
        for number, body in enumerate(formats.steps(formats.convert(chat, format), format)):
            try:
                prepared = compactor.prepare(body)
            except BudgetError as error:
                return counts, [*faults, f"request {number}: {error}"]
            size = validators.size(prepared.request, format)
            found = validators.problems(prepared.request, format) if prepared.changed else []
            found += [f"{size:,} tokens"] if size > window - RESERVE else []
            faults += (f"request {number}: {fault}" for fault in found)
            usage = dict.fromkeys(("prompt_tokens", "input_tokens", "promptTokenCount"), size)
            compactor.observe(prepared, {"usage": usage, "usageMetadata": usage})
            counts["requests"] += 1
            if prepared.compacted:
                counts["own" if prepared.step.checkpoint.policy == policy else "gate"] += 1
    return counts, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=CORPUS)
    parser.add_argument("--window", type=int, default=64_000)
    parser.add_argument("--format", choices=formats.FORMATS, default="chat")
    parser.add_argument("--policy", choices=COMPACTING, action="append")
    given = parser.parse_args()
    if not given.files:
        parser.error("the corpus is not beside the project; name some gzipped chat transcripts")
    chats, broken = {file.name: load_chat(file) for file in given.files}, 0
    print("| Policy | Summariser | Requests | Its own cuts | The gate's | Invalid or too large |")
    print("|---|---|--:|--:|--:|--:|")
    for policy in given.policy or COMPACTING:
        for kind, summarizer in SUMMARIZERS.items():
            total = Counter()
            for name, chat in chats.items():
                counts, faults = replay(chat, policy, summarizer, given.window, given.format)
                total += counts + Counter(faults=len(faults))
                for fault in faults:
                    print(f"{policy}, {kind}, {name}, {fault}", file=sys.stderr)
            figures = (f"{total[key]:,}" for key in ("requests", "own", "gate", "faults"))
            print(f"| {' | '.join([policy, kind, *figures])} |", flush=True)
            broken += total["faults"]
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
