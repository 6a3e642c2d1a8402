"""Our figures against those of the independent scorer beside the corpus.

A sample by default; `BACKFOLD_WHOLE_CORPUS=1` takes every transcript.
"""

import os
from importlib import import_module

import pytest

from backfold.evaluation.replay import KINDS
from tests.evaluation.commands import OUTSIDE, run_json
from tests.evaluation.compactors import forgetful
from tests.support.shared import CORPUS, SHARED, needs_shared

SAMPLE = ("gemini-extension-icon", "finance-ebitdar", "opencode-hook-refactor", "mini-pytest-6197")
WHOLE = os.environ.get("BACKFOLD_WHOLE_CORPUS")
FILES = [path for path in CORPUS if WHOLE or path.name.startswith(SAMPLE)]
WINDOW, RESERVE = (64_000 if WHOLE else 20_000), 4_000

pytestmark = needs_shared


@pytest.fixture
def scorer(monkeypatch):
    monkeypatch.syspath_prepend(SHARED / "tools")
    return import_module("score")


def ours(path, policy):
    settings = ("--window", WINDOW, "--reserve", RESERVE, "--tokenizer", "o200k_base")
    return run_json("compare", path, *settings, "--policy", policy)["policies"][policy]


def assert_agreement(figures, theirs):
    for kind in KINDS:
        assert figures["needed"][kind] == theirs[f"{kind}_needed"]
        assert figures["missed"][kind] == theirs[f"{kind}_missed"]
    same = {"judged": "pressed", "too_large": "overflows", "judged_tokens": "sent"}
    for name in ("requests", "invalid", "rewrites", *same):
        assert figures[name] == theirs[same.get(name, name)], name
    assert figures["billed"] == pytest.approx(theirs["billed"], abs=1)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_fold_scores_the_same(scorer, path):
    assert_agreement(ours(path, "fold"), scorer.score([path], WINDOW))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_faulty_outside_compactor_scores_the_same(scorer, path):
    theirs = scorer.judge.judge(forgetful, scorer.judge.load(path), WINDOW, RESERVE)
    assert_agreement(ours(path, f"{OUTSIDE}:forgetful"), theirs)
