"""How fast Backfold is, as three Markdown tables. All times are CPU times.

    python benchmarks/speed.py [peers] [sizes] [start] [--file TRANSCRIPT]...

peers: beside the real peers, in one process. sizes: each operation on a small, a large and a ten
times larger input, against one `json.loads` of it. start: importing, and `--help`.
"""

import argparse
import sys
from importlib import import_module

import environment

TABLES = ("peers", "sizes", "start")
SESSIONS = (
    "pi-large-session",
    "pi-before-compaction",
    "claude-workflow-design",
    "codex-tree-view",
    "codex-extension",
    "opencode-docs-playbook",
    "mini-pytest-6197",
)


def main():
    from backfold.cli.measuring import load, print_table

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=TABLES)
    parser.add_argument("--file", action="append", help="The first must outgrow 128k tokens.")
    given = parser.parse_args()
    sys.path.append(str(environment.ROOT))  # For the tests' converter between wire formats.
    bodies = [load(file)[1] for file in given.file or environment.corpus(*SESSIONS)]
    for name in given.tables or TABLES:
        print_table(import_module(f"speed_{name}").table(bodies))


if __name__ == "__main__":
    environment.enter()
    main()
