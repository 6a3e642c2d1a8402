import json

from click.testing import CliRunner

from backfold.cli import main

OUTSIDE = "tests.evaluation.compactors"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_json(*arguments):
    outcome = run(*arguments, "--json")
    assert outcome.exit_code == 0, outcome.output
    return json.loads(outcome.stdout)
