"""The tables of docs/fold.md, on the public corpus: python -m benchmarks.fold [TABLE...]

targets    the three headline settings
held-out   the same, each source repository scored with weights fitted on the others
small      small windows, beside the `deepagents` and `openhands` policies
large      windows up to a million tokens
"""

import re
import sys
from collections import defaultdict
from functools import cache

import tests.conftest  # noqa: F401  It finds the tokenizer's vocabulary.
from backfold.cli import measuring
from backfold.evaluation.comparison import Comparison, compare
from backfold.evaluation.contestants import Settings, contestant
from backfold.evaluation.replay import Recording
from benchmarks import environment, fit

BUDGET = 40_000
HEADLINE = ((64_000, None), (64_000, BUDGET), (128_000, None))
NOT_CODING = ("finance", "legal", "tau")


def settings(window, budget=None):
    return Settings.of(window, min(4_000, window // 8), budget=budget, tokenizer="o200k_base")


@cache
def recording(path):
    return Recording.of(*measuring.load(path), settings(64_000))


def compared(paths, window, budget=None, policies=("fold",)):
    recordings = [recording(path) for path in paths]
    return compare(recordings, list(map(contestant, policies)), settings(window, budget))


def show(comparison):
    window, budget = comparison.settings.window, comparison.settings.budget
    setting = f"{window:,}" + (f", budget {budget:,}" if budget else "")
    for row in comparison.table()[1:]:
        print("|", " | ".join([setting, str(len(comparison.transcripts)), *row]), "|", flush=True)


def targets():
    for window, budget in HEADLINE:
        show(compared(environment.corpus(), window, budget))


def held_out():
    sources = by_source()
    sampled = {path: fit.samples(path) for path in environment.corpus()}
    scores = defaultdict(list)
    for own in sources.values():
        fit.fit([samples for path, samples in sampled.items() if path not in own])
        for setting in HEADLINE:
            scores[setting] += compared(own, *setting).scores["fold"]
    names = [path.name for own in sources.values() for path in own]
    for setting, each in scores.items():
        show(Comparison(settings(*setting), None, names, [], {"fold": each}))


def by_source():
    """The corpus's own table says which repository each transcript came from."""
    table = (environment.CORPUS.parent / "README.md").read_text(encoding="utf-8")
    sources = defaultdict(list)
    for name, source in re.findall(r"^\| `([\w-]+)`†? \| (\S+/\S+) \|", table, re.MULTILINE):
        sources[source] += environment.corpus(name)
    return sources


def small():
    paths, policies = environment.corpus(), ("fold", "deepagents", "openhands")
    show(compared([p for p in paths if p.name.startswith(NOT_CODING)], 8_000, None, policies))
    for window in (16_000, 32_000):
        show(compared(paths, window, None, policies))


def large():
    for window in (200_000, 400_000, 1_000_000):
        show(compared(environment.corpus(), window))


if __name__ == "__main__":
    tables = {"targets": targets, "small": small, "large": large, "held-out": held_out}
    if not set(sys.argv[1:]) <= set(tables):
        sys.exit(__doc__)
    for name, table in tables.items():  # The last leaves other weights behind.
        if name in (sys.argv[1:] or tables):
            print(name)
            table()
