"""What `explain` and `report` share: from their arguments to a timeline."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from backfold import transcripts
from backfold.cli import options
from backfold.cli.summarizer_options import summarizer
from backfold.compactor import Compactor
from backfold.core.archive import ADDRESS
from backfold.core.errors import SettingsError
from backfold.inspection.timeline import Timeline, recorded, replayed
from backfold.policies import POLICIES, policy_named
from backfold.store import open_archive
from backfold.summarizers import Summarizer
from backfold.transcripts import Transcript
from backfold.wire import wire_format

BLANK = "[A summary would stand here.]"

_OPTIONS = (
    click.argument("file"),
    click.option(
        "--policy",
        type=click.Choice(list(POLICIES)),
        help="Replay the session under this policy. By default, show what really happened.",
    ),
    options.window,
    options.reserve,
    options.budget,
    options.store,
    options.owner,
    summarizer,
)


def is_stored(file: str) -> bool:
    return bool(ADDRESS.fullmatch(file)) and not Path(file).exists()


def with_timeline(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command the arguments `file` and `timeline`."""

    @wraps(command)
    def with_options(
        *, file: str, policy: str | None, window: int | None, store: str, owner: str, **given: Any
    ) -> None:
        settings = {name: given.pop(name) for name in ("reserve", "budget", "summarizer")}
        if policy is None and any(value is not None for value in settings.values()):
            raise SettingsError("A reserve, a budget or a summariser needs a replay. Add --policy.")
        transcript = _stored(file, store, owner) if is_stored(file) else transcripts.load(file)
        if policy is None:
            timeline = recorded(transcript, window)
        else:
            timeline = _replayed(transcript, policy, window or transcript.window, **settings)
        command(file=file, timeline=timeline, **given)

    for option in reversed(_OPTIONS):
        with_options = option(with_options)
    return with_options


def _stored(address: str, store: str, owner: str) -> Transcript:
    with closing(open_archive(store)) as archive:
        head = archive.resolve(owner, address)
        format, items = archive.items(owner, head)
        found = archive.checkpoints(owner, head)
    notes = ["The store holds messages up to the last cut, and neither system text nor tools."]
    cuts = tuple(checkpoint for settings, checkpoint in found if settings == found[-1][0])
    if len(cuts) < len(found):
        notes.append("It was cut under several settings. These are those of its last cut.")
    body = {wire_format(format).items_key: items}
    return Transcript(address, format, body, cuts=cuts, notes=tuple(notes))


def _replayed(
    transcript: Transcript,
    policy: str,
    window: int | None,
    reserve: int | None,
    budget: int | None,
    summarizer: Summarizer | None,
) -> Timeline:
    blank = summarizer is None and policy_named(policy).needs_summarizer
    if blank:
        note = "No --summarizer was given, so summaries are blank: they keep and cost nothing."
        transcript = replace(transcript, notes=(*transcript.notes, note))
    with Compactor(
        window,
        reserve=reserve,
        budget=budget,
        policy=policy,
        format=transcript.format,
        summarizer=(lambda messages: BLANK) if blank else summarizer,
    ) as compactor:
        return replayed(transcript, policy, compactor.prepare)
