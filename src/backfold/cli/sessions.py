from contextlib import closing
from dataclasses import asdict
from datetime import datetime

import click

from backfold.cli import options
from backfold.cli.terminal import harmless, print_exactly, print_json
from backfold.store import Conversation, open_archive


@click.command()
@options.store
@options.owner
@options.as_json
def command(store: str, owner: str, as_json: bool) -> None:
    """List the stored conversations, newest first. One is stored when it is first cut."""
    with closing(open_archive(store)) as archive:
        conversations = archive.conversations(owner)
    if as_json:
        print_json([{"address": each.address, **asdict(each)} for each in conversations])
    elif conversations:
        print_exactly("".join(f"{described(each)}\n" for each in conversations))
    else:
        click.echo("Nothing is stored for this owner.", err=True)


def described(conversation: Conversation) -> str:
    return (
        f"{conversation.address}  {datetime.fromtimestamp(conversation.updated):%Y-%m-%d %H:%M}  "
        f"{conversation.length:>6,} messages  {conversation.format:<9}  "
        f"{harmless(' '.join(conversation.title.split()))}"
    )
