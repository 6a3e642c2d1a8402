"""What `compare` and `eval` share: their options, their progress bar and their tables."""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, Literal

import click
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from backfold import transcripts
from backfold.cli import options
from backfold.cli.summarizer_options import summarizer
from backfold.cli.terminal import harmless
from backfold.core.errors import FormatError
from backfold.core.messages import Json
from backfold.evaluation.chat_form import chat_form
from backfold.evaluation.contestants import DEFAULT_POLICIES, Settings, contestant

_OPTIONS = (
    options.reserve,
    options.budget,
    click.option(
        "--policy",
        "policies",
        multiple=True,
        metavar="NAME",
        help="A policy, or module:function for a compactor of your own. Repeat it for several. "
        f"By default: {', '.join(DEFAULT_POLICIES)}.",
    ),
    click.option(
        "--tokenizer",
        default="estimate",
        metavar="NAME",
        help="Count exactly, with a tiktoken encoding such as o200k_base.",
    ),
    summarizer,
)


def measured(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command that has a `--window` the arguments `settings` and `contestants`."""

    @wraps(command)
    def with_settings(*, policies: Sequence[str], **given: Any) -> None:
        names = ("window", "reserve", "budget", "tokenizer", "summarizer")
        settings = Settings.of(**{name: given.pop(name) for name in names})
        if any(":" in name for name in policies):
            sys.path.append(str(Path.cwd()))
        contestants = [contestant(name) for name in dict.fromkeys(policies or DEFAULT_POLICIES)]
        command(settings=settings, contestants=contestants, **given)

    for option in reversed(_OPTIONS):
        with_settings = option(with_settings)
    return with_settings


def load(file: str) -> tuple[str, Json]:
    """A transcript's name, and its body in chat form."""
    transcript = transcripts.load(file)
    try:
        return transcript.name, chat_form(transcript)
    except FormatError as error:
        raise FormatError(f"{file}: {error}") from None


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with how much is done, of how much."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def print_table(rows: Sequence[Sequence[str]], names: int = 1) -> None:
    """Headings, then rows, of which the first `names` columns are no figures.

    A pipe or a file gets Markdown. A narrow terminal gets wrapped headings, and whole cells.
    """
    terminal = sys.stdout.isatty()
    least = [
        max(map(len, [*heading.split(), *cells])) for heading, *cells in zip(*rows, strict=True)
    ]
    table = Table(
        box=box.SIMPLE_HEAD if terminal else box.MARKDOWN, show_edge=False, pad_edge=False
    )
    if terminal and sum(least) + 3 * len(least) > shutil.get_terminal_size().columns:
        table.padding = 0
    for number, heading in enumerate(rows[0]):
        justify: Literal["left", "right"] = "left" if number < names else "right"
        table.add_column(Text(heading), justify=justify, width=least[number] if terminal else None)
    for row in rows[1:]:
        table.add_row(*(Text(harmless(cell)) for cell in row))
    Console(width=1_000).print(table, "")


def print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        click.echo(harmless(" ".join(note.splitlines())))
