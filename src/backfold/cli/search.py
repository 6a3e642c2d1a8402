from contextlib import closing
from dataclasses import asdict

import click

from backfold.cli import options
from backfold.cli.terminal import harmless, print_exactly, print_json
from backfold.core.archive import SNIPPET_CHARS, Query
from backfold.core.quoting import one_line
from backfold.store import open_archive


@click.command()
@click.argument("words", nargs=-1, required=True)
@click.option("--limit", default=10, show_default=True, help="How many hits to show.")
@options.store
@options.owner
@options.as_json
def command(words: tuple[str, ...], limit: int, store: str, owner: str, as_json: bool) -> None:
    """Find archived messages that hold all the WORDS, in any case. Exits 1 if there is none."""
    with closing(open_archive(store)) as archive:
        hits = archive.search(owner, Query.parse(" ".join(words)), limit)
    if as_json:
        print_json([asdict(hit) for hit in hits])
        return
    for hit in hits:
        snippet = harmless(one_line(hit.snippet, SNIPPET_CHARS))
        print_exactly(f"{hit.address}  {hit.role:<9}  {snippet}\n")
    if not hits:
        click.echo("No match. Every word must occur, so try fewer.", err=True)
        raise SystemExit(1)
