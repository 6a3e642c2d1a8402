from contextlib import closing
from dataclasses import asdict
from datetime import datetime

import click

from backfold.cli import options
from backfold.cli.terminal import harmless, print_exactly, print_json
from backfold.store import Conversation, open_archive

all_owners = click.option("--all-owners", is_flag=True, help="In every owner's archive.")


@click.command()
@options.store
@options.owner
@all_owners
@options.as_json
def command(store: str, owner: str, all_owners: bool, as_json: bool) -> None:
    """List the stored conversations, newest first. One is stored when it is first cut."""
    with closing(open_archive(store)) as archive:
        owners = archive.owners() if all_owners else [owner]
        found = [(name, each) for name in owners for each in archive.conversations(name)]
    if as_json:
        print_json([{"address": c.address, "owner": name, **asdict(c)} for name, c in found])
        return
    for name, each in found:
        print_exactly(f"{f'{harmless(name)}  ' if all_owners else ''}{described(each)}\n")
    if not found:
        click.echo("Nothing is stored.", err=True)


def described(conversation: Conversation) -> str:
    return (
        f"{conversation.address}  {datetime.fromtimestamp(conversation.updated):%Y-%m-%d %H:%M}  "
        f"{conversation.length:>6,} messages  {conversation.format:<9}  "
        f"{harmless(' '.join(conversation.title.split()))}"
    )
