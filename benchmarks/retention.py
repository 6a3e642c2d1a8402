"""What the real peers lose and cost, beside Backfold: `backfold compare`, with them as policies.

python benchmarks/retention.py [--window 64000] [-o page.html] [FILE ...]
"""

import argparse

import environment
from peers import PEERS

RESERVE = 4_000


def main():
    from backfold.cli import measuring
    from backfold.evaluation.comparison import compare
    from backfold.evaluation.contestants import Contestant, Settings, contestant
    from backfold.evaluation.page import page
    from backfold.evaluation.replay import Recording

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="By default, the public corpus.")
    parser.add_argument("--window", type=int, default=64_000)
    parser.add_argument("-o", "--output", type=argparse.FileType("w", encoding="utf-8"))
    given = parser.parse_args()

    settings = Settings.of(given.window, RESERVE, tokenizer="o200k_base")
    files = given.files or environment.corpus()
    recordings = [Recording.of(*measuring.load(file), settings) for file in files]
    peers = [Contestant(name, contestant(target).start) for name, target in PEERS.items()]
    with measuring.progress("Replaying") as advance:
        comparison = compare(recordings, [contestant("fold"), *peers], settings, None, advance)
    measuring.print_table(comparison.table())
    measuring.print_notes(comparison.notes())
    if given.output:
        given.output.write(page(comparison))


if __name__ == "__main__":
    environment.enter()
    main()
