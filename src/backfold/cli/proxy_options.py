"""What `serve` and `run` share."""

import gc
import logging
import sys
from collections.abc import Callable
from contextlib import closing
from functools import wraps
from typing import Any

import click

from backfold.cli import options, summarizer_options
from backfold.proxy.server import SILENCE_SECONDS
from backfold.proxy.service import Service, Tally

SWITCH_SECONDS = 0.0005
"""How long a cut in one thread may keep the interpreter from the streams. The default is 5 ms."""
COLLECT_AFTER = 100_000
"""New objects between garbage collections. At the default, 700, one request sets off a dozen."""

_OPTIONS = (
    options.window,
    options.reserve,
    options.budget,
    options.policy,
    options.store,
    click.option("--no-recall", is_flag=True, help="Do not offer the model the recall tool."),
    click.option("--shadow", is_flag=True, help="Change and store nothing; only report."),
    summarizer_options.summarizer,
)

timeout = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=SILENCE_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="How long the upstream may stay silent.",
)


def service(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command one argument, `service: Service`, and closes that afterwards."""

    @wraps(command)
    def with_service(*, no_recall: bool, **given: Any) -> None:
        names = ("window", "reserve", "budget", "policy", "store", "summarizer", "shadow")
        with closing(
            Service(**{name: given.pop(name) for name in names}, recall=not no_recall)
        ) as made:
            made.archive.newest(
                made.owner, "", [""]
            )  # A bad store fails now, not at the first cut.
            sys.setswitchinterval(SWITCH_SECONDS)
            gc.set_threshold(COLLECT_AFTER)
            command(service=made, **given)

    decorated: Callable[..., None] = with_service
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def log_to(handler: logging.Handler, level: int) -> None:
    log = logging.getLogger("backfold")
    log.addHandler(handler)
    log.setLevel(level)


def whereabouts(service: Service) -> str:
    if service.shadow:
        return "Shadow mode: requests go on unchanged, and nothing is stored."
    return (
        f"What is cut is archived in {service.archive.db.place}. "
        "`backfold sessions` lists it and `backfold forget --all` deletes it, given that store."
    )


def savings(service: Service) -> str:
    tally: Tally = service.tally
    saved = tally.tokens_received - tally.tokens_sent
    made, sent = ("would have made", "would have sent") if service.shadow else ("made", "sent")
    share = f"{saved / tally.tokens_received:.0%} saved" if saved > 0 else "none saved"
    return (
        f"In {_counted(tally.requests, 'request')} Backfold {made} {_counted(tally.cuts, 'cut')} "
        f"and answered {_counted(tally.recalls, 'recall')}. It {sent} about "
        f"{tally.tokens_sent:,} input tokens in place of {tally.tokens_received:,} ({share})."
    )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
