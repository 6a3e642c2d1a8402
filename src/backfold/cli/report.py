from pathlib import Path

import click

from backfold.cli import pages
from backfold.cli.inspecting import with_timeline
from backfold.cli.terminal import harmless, print_exactly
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
    pages.write(output, page(timeline))
    click.echo(harmless(f"{headline(timeline)} Open {output} in a browser."), err=True)
