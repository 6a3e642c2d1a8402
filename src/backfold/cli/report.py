from pathlib import Path

import click

from backfold.cli.inspecting import with_timeline
from backfold.cli.terminal import harmless, print_exactly
from backfold.core.errors import SettingsError
from backfold.inspection.timeline import Timeline
from backfold.inspection.wording import headline
from backfold.report import page


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    default="report.html",
    show_default=True,
    help="Where to write the page; - for standard output.",
)
@with_timeline
def command(file: str, timeline: Timeline, output: Path) -> None:
    """Write one page that shows every step of a session. It needs no network.

    FILE is an agent's session, a request, or the address of a conversation in the store.
    """
    if str(output) == "-":
        for piece in page(timeline):
            print_exactly(piece)
        return
    try:
        if output.is_file() and not _may_replace(output):
            raise SettingsError(f"{output} exists and is not a page. Choose another path.")
        with output.open("w", encoding="utf-8", newline="\n") as stream:
            stream.writelines(page(timeline))
    except OSError as error:
        raise SettingsError(f"{output}: {error.strerror}. Choose another path.") from None
    click.echo(harmless(f"{headline(timeline)} Open {output} in a browser."), err=True)


def _may_replace(path: Path) -> bool:
    """A slip of the hand must not cost a transcript, or a file that belongs with one."""
    with path.open("rb") as file:
        return file.read(1) in (b"", b"<")
