"""Options that several commands share."""

import re
from pathlib import Path

import click
import platformdirs

from backfold.compactor import LOCAL_OWNER
from backfold.policies import POLICIES
from backfold.wire import FORMATS


class Tokens(click.ParamType[int]):
    name = "tokens"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> int:
        match = re.fullmatch(r"(\d{1,12})([km]?)", re.sub("[,_]", "", str(value).lower()))
        if match is None:
            self.fail(f"{value!r} is not a number of tokens, such as 64000 or 64k.", param, ctx)
        return int(match[1]) * {"": 1, "k": 1_000, "m": 1_000_000}[match[2]]


def default_store() -> str:
    return str(Path(platformdirs.user_data_dir("backfold", appauthor=False)) / "archive.db")


window = click.option(
    "--window", type=Tokens(), help="The model's limit, such as 64k. Optional for a known model."
)
reserve = click.option("--reserve", type=Tokens(), help="Room to leave for the reply.")
budget = click.option("--budget", type=Tokens(), help="Cut past this size, to save money.")
policy = click.option(
    "--policy",
    type=click.Choice(list(POLICIES)),
    default="fold",
    show_default=True,
    help="What to keep.",
)
wire_format = click.option(
    "--format", type=click.Choice(list(FORMATS)), help="The wire format. By default it is detected."
)
store = click.option(
    "--store",
    envvar="BACKFOLD_STORE",
    show_envvar=True,
    default=default_store,
    metavar="PATH|URL",
    help="The archive: a file or a PostgreSQL URL. By default it is in your data folder.",
)
owner = click.option(
    "--owner", default=LOCAL_OWNER, help="Whose archive to use, in a shared store."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
