import click

from backfold import transcripts
from backfold.cli import options, summarizer_options
from backfold.cli.terminal import harmless, print_json
from backfold.compactor import Compactor
from backfold.summarizers import Summarizer


@click.command()
@click.argument("file")
@options.window
@options.reserve
@options.budget
@options.policy
@options.wire_format
@options.store
@options.owner
@summarizer_options.summarizer
def command(
    file: str,
    window: int | None,
    reserve: int | None,
    budget: int | None,
    policy: str,
    format: str | None,
    store: str,
    owner: str,
    summarizer: Summarizer | None,
) -> None:
    """Compact the conversation in FILE (or - for standard input) into a request that fits.

    The request goes to standard output, and an account of the cut to standard error.
    """
    transcript = transcripts.load(file)
    with Compactor(
        window,
        reserve=reserve,
        budget=budget,
        policy=policy,
        format=format or transcript.format,
        store=store,
        owner=owner,
        summarizer=summarizer,
    ) as compactor:
        prepared = compactor.prepare(transcript.body)
    print_json(prepared.request)
    click.echo(harmless(prepared.explain()), err=True)
    if prepared.changed:
        click.echo(
            "Read back what was archived with `backfold search` and `backfold recall`.", err=True
        )
