"""The options that name a summariser. Its key comes from the environment, never from a flag."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from backfold.cli.options import Tokens
from backfold.summarizers import Endpoint, Summarizer
from backfold.summarizers.endpoint import KEY_VARIABLE, PATHS

_OPTIONS = (
    click.option(
        "--summarizer",
        metavar="URL",
        help=f"An API that writes summaries, such as http://localhost:8080/v1. "
        f"Its key is read from {KEY_VARIABLE}.",
    ),
    click.option("--summarizer-model", metavar="NAME", help="The model to ask there."),
    click.option(
        "--summarizer-format",
        type=click.Choice(list(PATHS)),
        help="What it speaks. By default chat, unless the URL is Anthropic's.",
    ),
    click.option("--summarizer-window", type=Tokens(), help="That model's limit."),
)


def summarizer(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command one argument, `summarizer: Summarizer | None`."""

    @wraps(command)
    def with_summarizer(*args: Any, **given: Any) -> None:
        url = given.pop("summarizer")
        model, format, window = (
            given.pop(f"summarizer_{name}") for name in ("model", "format", "window")
        )
        if (url or model or format or window) and not (url and model):
            raise click.UsageError("A summariser needs --summarizer and --summarizer-model.")
        chosen = Summarizer(Endpoint(url, model, format=format), window=window) if url else None
        command(*args, summarizer=chosen, **given)

    for option in reversed(_OPTIONS):
        with_summarizer = option(with_summarizer)
    return with_summarizer
