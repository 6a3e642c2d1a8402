import re
import sys
import time
from contextlib import closing

import click

from backfold.cli import options
from backfold.cli.sessions import described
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
@options.as_json
def command(
    addresses: tuple[str, ...],
    older_than: int | None,
    everything: bool,
    yes: bool,
    store: str,
    owner: str,
    as_json: bool,
) -> None:
    """Delete for good the conversation that holds each ADDRESS, or old ones, or all."""
    if bool(addresses) + (older_than is not None) + everything != 1:
        raise click.UsageError("Give addresses from `backfold sessions`, --older-than or --all.")
    with closing(open_archive(store)) as archive:
        stored = archive.conversations(owner)
        if addresses:
            chosen = list({_holding(archive, owner, stored, each): None for each in addresses})
        else:
            before = time.time() - (older_than or 0)
            chosen = [each for each in stored if everything or each.updated <= before]
        if chosen and not (addresses or yes) and sys.stdin.isatty():
            click.echo("\n".join(map(described, chosen)), err=True)
            click.confirm("Delete these for good?", abort=True, err=True)
        shared = _ids(archive, owner, chosen) if len(chosen) < len(stored) else set()
        deleted = archive.forget(owner, [each.head for each in chosen])
    spared = max(0, len(shared) - deleted)
    if as_json:
        print_json({"conversations": len(chosen), "messages": deleted, "spared": spared})
        return
    print_exactly(f"Deleted {deleted:,} messages of {len(chosen):,} conversation(s).\n")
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
