import re
import sys
import time
from contextlib import closing
from math import inf

import click

from backfold.cli import options, sessions
from backfold.cli.terminal import print_exactly, print_json
from backfold.core.errors import AddressError
from backfold.store import Archive, Conversation, open_archive, records

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def _seconds(_: click.Context, __: click.Parameter, age: str | None) -> int | None:
    match = re.fullmatch(r"(\d{1,9})([smhdw])", age or "")
    if age is not None and match is None:
        raise click.BadParameter(f"{age!r} is not an age, such as 12h, 30d or 8w.")
    return int(match[1]) * _SECONDS[match[2]] if match else None


@click.command()
@click.argument("addresses", nargs=-1, metavar="[ADDRESS]...")
@click.option("--older-than", metavar="AGE", callback=_seconds, help="Last stored before 30d, say.")
@click.option("--all", "everything", is_flag=True, help="All of this owner's conversations.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first, on a terminal.")
@options.store
@options.owner
@sessions.all_owners
@options.as_json
def command(
    addresses: tuple[str, ...],
    older_than: int | None,
    everything: bool,
    yes: bool,
    store: str,
    owner: str,
    all_owners: bool,
    as_json: bool,
) -> None:
    """Delete for good the conversation that holds each ADDRESS, or old ones, or all."""
    if bool(addresses) + (older_than is not None) + everything != 1:
        raise click.UsageError("Give addresses from `backfold sessions`, --older-than or --all.")
    if addresses and all_owners:
        raise click.UsageError("An address belongs to one owner. Name that one with --owner.")
    before = inf if older_than is None else time.time() - older_than
    conversations = deleted = spared = 0
    with closing(open_archive(store)) as archive:
        for name in archive.owners() if all_owners else [owner]:
            stored = archive.conversations(name)
            named = {_holding(archive, name, stored, each) for each in addresses}
            chosen = list(named) or [each for each in stored if each.updated <= before]
            if chosen and not (addresses or yes) and sys.stdin.isatty():
                click.echo("\n".join(map(sessions.described, chosen)), err=True)
                click.confirm("Delete these for good?", abort=True, err=True)
            held = len(_ids(archive, name, chosen)) if len(chosen) < len(stored) else 0
            gone = archive.forget(name, [each.head for each in chosen])
            conversations += len(chosen)
            deleted, spared = deleted + gone, spared + max(0, held - gone)
    if as_json:
        print_json({"conversations": conversations, "messages": deleted, "spared": spared})
        return
    print_exactly(f"Deleted {deleted:,} messages of {conversations:,} conversation(s).\n")
    if spared:
        print_exactly(
            f"{spared:,} remain, because another conversation or a branch of this one begins with "
            "them. `backfold sessions` lists those.\n"
        )


def _holding(archive: Archive, owner: str, stored: list[Conversation], text: str) -> Conversation:
    id = archive.resolve(owner, text)
    found = [each for each in stored if each.head == id][:1]
    found = found or [each for each in stored if id in _ids(archive, owner, [each])]
    if len(found) != 1:
        raise AddressError(
            f"{len(found)} conversations hold that message. Pick one from `backfold sessions`."
        )
    return found[0]


def _ids(archive: Archive, owner: str, conversations: list[Conversation]) -> set[str]:
    lines = (records.line(archive.db, owner, each.head, "id") for each in conversations)
    return {id for line in lines for (id,) in line}
