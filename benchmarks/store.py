"""Writing, recall and search in a large store: `python -m benchmarks.store [--messages N]`.

The text is synthetic: lines of made-up words with Zipf frequencies, paths and numbers. Stores are
filled and indexed once, which takes minutes, and `--keep FOLDER` saves the SQLite one for reuse.
"""

import random
import statistics
import tempfile
import time
from contextlib import closing
from itertools import accumulate, count
from pathlib import Path

import click

from backfold import Session
from backfold.core.archive import Query, original, parse_address
from backfold.core.checkpoint import Checkpoint, Keep, Note
from backfold.core.history import read_history
from backfold.store import open_archive
from backfold.wire import wire_format
from tests.support.postgres import Server, execute, programs

OWNER = "local"
CUT_MESSAGES = 300
CONVERSATION_MESSAGES = 1_000


class Writer:
    """Messages of about 700 characters on average, a few of them ten times that."""

    def __init__(self, seed):
        chance = random.Random(0)
        syllables = [c + v for c in "bcdfghklmnprstvwz" for v in ("a", "e", "i", "o", "u", "er")]
        self.words = ["".join(chance.choices(syllables, k=2 + n % 3)) for n in range(50_000)]
        weights = list(accumulate(1 / rank for rank in range(1, len(self.words) + 1)))
        self._lines = [
            "{} {} {} in src/{}/{}.py:{number} {} {}".format(
                *chance.choices(self.words, cum_weights=weights, k=7),
                number=chance.randrange(2_000),
            )
            for _ in range(200_000)
        ]
        self._chance = random.Random(seed)

    def messages(self, number, last=None):
        sizes = self._chance.choices([1, 4, 20, 120], [40, 30, 26, 4], k=number)
        texts = ["\n".join(self._chance.choices(self._lines, k=size)) for size in sizes]
        texts[0], texts[-1] = f"Task {self._chance.random()}", last or texts[-1]
        return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]

    def history(self, number, last=None):
        return read_history(self.messages(number, last), wire_format("chat").read)


def median_ms(action, inputs):
    times = []
    for each in inputs:
        start = time.perf_counter()
        action(each)
        times.append(1_000 * (time.perf_counter() - start))
    return f"{statistics.median(times):,.2f} ms"


def fill(archive, messages):
    """Returns what only a fresh store can show."""
    writer, stored = Writer(1), len(archive.conversations(OWNER))
    numbers = range(stored, messages // CONVERSATION_MESSAGES)
    for number in numbers:
        last = f"Failed with ECONN{number:05}RESET"
        archive.save(OWNER, "chat", writer.history(CONVERSATION_MESSAGES, last))
    if not numbers:
        return {}
    rare = Query.parse("ECONN00000RESET")
    return {
        "First search for a rare word, with no index": median_ms(
            lambda query: archive.search(OWNER, query, 10), [rare]
        ),
        "Building the rest of the index, once": median_ms(archive.index, [OWNER]),
    }


def measure(archive):
    writer, chance = Writer(time.time_ns()), random.Random(2)

    def commit(history):
        entries = (Note("user", "fold " * 8_000, "fold"), Keep(len(history) - 10, len(history)))
        cut = Checkpoint(
            head=history.head, length=len(history), entries=entries, policy="fold", reason=""
        )
        archive.commit("writer", "chat", "", history, cut)

    def search(text):
        assert bool(archive.search(OWNER, Query.parse(text), 10)) == ("absent" not in text)

    def recall(text):
        assert original(archive.message(OWNER, parse_address(text)[0]))

    cuts = [writer.history(CUT_MESSAGES) for _ in range(30)]
    heads = [each.address for each in archive.conversations(OWNER)]
    rare = [f"ECONN{chance.randrange(len(heads)):05}RESET" for _ in range(20)]
    session, turns = Session(window=10**7, store=archive, owner="writer"), count()
    session.append(*writer.messages(1_000))
    return {
        f"Commit a cut with {CUT_MESSAGES} new messages": median_ms(commit, cuts),
        "Look for a checkpoint, at each step": median_ms(
            lambda cut: archive.newest("writer", "", [m.id for m in cut[-3:]]), cuts
        ),
        "Append a message to a session": median_ms(
            lambda _: session.append({"role": "user", "content": f"Turn {next(turns)}"}), range(30)
        ),
        "Prepare a session of 1,000 messages": median_ms(lambda _: session.prepare(), range(30)),
        "Recall": median_ms(recall, chance.choices(heads, k=50)),
        "Search: a word that occurs once": median_ms(search, rare),
        "Search: a common word": median_ms(search, writer.words[:20]),
        "Search: an uncommon word": median_ms(search, writer.words[2_000:2_020]),
        "Search: a word that is absent": median_ms(search, [f"absent{n}" for n in range(20)]),
        "Search: two common words": median_ms(
            search, [f"{word} {writer.words[50]}" for word in writer.words[:5]]
        ),
        "Forget 31 conversations": median_ms(
            lambda heads: archive.forget("writer", heads),
            [[each.head for each in archive.conversations("writer")]],
        ),
    }


@click.command()
@click.option("--messages", default=1_000_000, show_default=True)
@click.option("--keep", type=click.Path(file_okay=False), help="A folder for the SQLite store.")
@click.option("--postgres", is_flag=True, help="Also start a PostgreSQL server and measure it.")
def main(messages, keep, postgres):
    columns = {}
    with tempfile.TemporaryDirectory() as folder:
        stores = {"SQLite": str(Path(keep or folder, f"store-{messages}.db"))}
        if postgres:
            if not programs():
                raise click.ClickException("Install the PostgreSQL server first.")
            stores["PostgreSQL"] = Server(durable=True).new_database()
        for name, location in stores.items():
            with closing(open_archive(location)) as archive:
                first = fill(archive, messages)
                if name == "PostgreSQL":
                    execute(location, "VACUUM ANALYZE")  # As autovacuum would have by now.
                columns[name] = measure(archive) | first
    print(f"| Median, with {messages:,} messages stored | {' | '.join(columns)} |")
    print("|---|" + "--:|" * len(columns))
    for row in max(columns.values(), key=len):
        print(f"| {row} | {' | '.join(each.get(row, '') for each in columns.values())} |")


if __name__ == "__main__":
    main()
