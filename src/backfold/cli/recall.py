import click

from backfold.cli import options
from backfold.cli.terminal import print_exactly, print_json
from backfold.compactor import Compactor


@click.command()
@click.argument("address")
@click.option("--offset", default=0, help="The character to start at.")
@click.option("--limit", type=int, help="How many characters to print. By default, all.")
@options.store
@options.owner
@options.as_json
def command(
    address: str, offset: int, limit: int | None, store: str, owner: str, as_json: bool
) -> None:
    """Print the original text at ADDRESS, exactly."""
    with Compactor(store=store, owner=owner) as compactor:
        text = compactor.recall(address, offset, limit)
    if as_json:
        print_json({"address": address, "offset": offset, "text": text})
    else:
        print_exactly(text)
