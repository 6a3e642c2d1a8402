from pathlib import Path

import click

from backfold.cli import measuring, options, pages
from backfold.cli.terminal import print_json
from backfold.core.errors import SettingsError
from backfold.evaluation.comparison import compare
from backfold.evaluation.contestants import Contestant, Settings
from backfold.evaluation.page import page
from backfold.evaluation.replay import Recording


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--window", type=options.Tokens(), required=True, help="The limit, such as 64k.")
@measuring.measured
@click.option(
    "--model",
    metavar="NAME",
    help="Bill in dollars at this model's prices. By default, the one that the sessions name.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write a page that plots misses against the bill.",
)
@options.as_json
def command(
    files: tuple[str, ...],
    settings: Settings,
    contestants: list[Contestant],
    model: str | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Replay the sessions in FILE... under each policy, and compare what is lost and billed.

    A miss is a name or an exact line that the agent's next tool call took from earlier history,
    and that the request no longer held. No model is called, unless you name a summariser.
    """
    if output:
        pages.check_replaceable(output)  # Before the work, which may be long.
    with measuring.progress("Replaying") as advance:
        recordings = [Recording.of(*measuring.load(file), settings) for file in files]
        comparison = compare(recordings, contestants, settings, model, advance)
    if not comparison.transcripts:
        name, reason = comparison.left_out[0]
        raise SettingsError(
            f"Nothing can be replayed. {name}: {reason}. Give a larger window or other sessions."
        )
    if as_json:
        print_json(comparison.to_json())
    else:
        measuring.print_table(comparison.table())
        measuring.print_notes(comparison.notes())
    if output:
        pages.write(output, [page(comparison)])
