import shlex
from dataclasses import asdict

import click
from click.core import ParameterSource

from backfold.cli import explanation, options
from backfold.cli.inspecting import is_stored, with_timeline
from backfold.cli.terminal import print_exactly, print_json
from backfold.core.archive import address, original, parse_address
from backfold.core.errors import AddressError
from backfold.inspection import account
from backfold.inspection.timeline import Step, Timeline
from backfold.inspection.tracing import trace


@click.command()
@click.option("--at", default=-1, metavar="STEP", help="From 1, or from the end. By default -1.")
@click.option("--all", "everything", is_flag=True, help="List every message and every loss.")
@click.option("--find", metavar="TEXT", help="Say when TEXT left the request. Exits 1 if unseen.")
@click.option("--show", metavar="ADDRESS", help="Print the original text of one message.")
@click.option("--request", is_flag=True, help="Print the step's request, as JSON.")
@options.as_json
@with_timeline
def command(
    file: str,
    timeline: Timeline,
    at: int,
    everything: bool,
    find: str | None,
    show: str | None,
    request: bool,
    as_json: bool,
) -> None:
    """Show what the model receives at one step of a session, and why.

    FILE is an agent's session, a request, or the address of a conversation in the store.
    """
    if (find is not None) + (show is not None) + request > 1:
        raise click.UsageError("Give only one of --find, --show and --request.")
    step = timeline.step(at)
    if request:
        print_json(timeline.request(step))
    elif show is not None and as_json:
        print_json({"address": show, "text": _original(timeline, show)})
    elif show is not None:
        print_exactly(_original(timeline, show))
    elif find is not None:
        _find(file, timeline, step, find, as_json)
    elif as_json:
        print_json(account.as_json(timeline, step))
    else:
        with explanation.headed(timeline) as console:
            explanation.print_step(console, timeline, step, everything)


def _original(timeline: Timeline, wanted: str) -> str:
    prefix, part = parse_address(wanted)
    for message in timeline.history:
        if message.id.startswith(prefix):
            return original(message, part)
    raise AddressError(f"This session has nothing at m{prefix}. Look for the text with --find.")


def _find(file: str, timeline: Timeline, step: Step, text: str, as_json: bool) -> None:
    found = trace(timeline, text, step)
    addresses = [address(timeline.history[index]) for index in found.holders]
    recovery = _recovery(file, addresses[-1]) if addresses else None
    if as_json:
        passages = [asdict(passage) for passage in found.passages]
        answer = {"in_request": found.present, "passages": passages, "addresses": addresses}
        print_json({"step": step.number, **answer, "command": recovery})
    else:
        with explanation.headed(timeline) as console:
            explanation.print_trace(console, timeline, step, found, recovery)
    if not (addresses or found.passages or found.in_system):
        raise SystemExit(1)


def _recovery(file: str, wanted: str) -> str:
    if not is_stored(file):
        return shlex.join(["backfold", "explain", file, "--show", wanted])
    # A store's URL may hold a password, so it is not repeated.
    source = click.get_current_context().get_parameter_source
    given = [name for name in ("store", "owner") if source(name) is ParameterSource.COMMANDLINE]
    return " ".join(["backfold recall", wanted, *(f"--{name} {name.upper()}" for name in given)])
