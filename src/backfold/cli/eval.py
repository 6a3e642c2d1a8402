import sys
from pathlib import Path

import click

from backfold.cli import measuring, options
from backfold.cli.terminal import print_json
from backfold.evaluation.acting import KEY_VARIABLE, Model
from backfold.evaluation.contestants import Contestant, Settings
from backfold.evaluation.experiment import Experiment
from backfold.evaluation.filler import real_steps
from backfold.evaluation.findings import Findings


@click.command(context_settings={"show_default": True})
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--window", type=options.Tokens(), default="64k", help="The model's limit.")
@measuring.measured
@click.option("--cases", type=click.IntRange(1, 100_000), default=12, help="How many cases.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The first case's seed.")
@click.option("--cuts", type=click.IntRange(3, 100), default=3, help="The fewest cuts in a case.")
@click.option("--recall/--no-recall", default=True, help="Whether the agent has the recall tool.")
@click.option("--model", metavar="NAME", help="Have this model take the next action.")
@click.option("--url", help=f"The model's Chat Completions API. Its key is in {KEY_VARIABLE}.")
@click.option(
    "--control",
    type=click.Choice(["whole", "bare"]),
    default="whole",
    help="What the model gets uncompacted: the whole history, or only the planted steps.",
)
@click.option(
    "--resume",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Log each trial to this file, and skip those that it already holds.",
)
@click.option(
    "--by",
    type=click.Choice(["kind", "place", "age", "language"]),
    default="kind",
    help="How to group the facts.",
)
@click.option("--check", is_flag=True, help="Exit with status 1 unless every policy passes.")
@options.as_json
def command(
    files: tuple[str, ...],
    settings: Settings,
    contestants: list[Contestant],
    cases: int,
    seed: int,
    cuts: int,
    recall: bool,
    model: str | None,
    url: str | None,
    control: str,
    resume: Path | None,
    by: str,
    check: bool,
    as_json: bool,
) -> None:
    """Plant facts in a long history, compact it again and again, and check what survives.

    Each case holds a constraint, a rule that is later changed, an exact error and an open step.
    The history around them is generated, or taken from the sessions in FILE...
    """
    if bool(model) != bool(url):
        raise click.UsageError("Give --model and --url together, such as http://localhost:8080/v1.")
    experiment = Experiment(
        settings=settings,
        seeds=range(seed, seed + cases),
        cuts=cuts,
        real=real_steps([measuring.load(file)[1] for file in files]) if files else (),
        recall=recall,
        model=Model(model, url) if model and url else None,
        bare_control=control == "bare",
    )
    with measuring.progress("Planting and compacting") as advance:
        findings = Findings(experiment, experiment.run(contestants, resume, advance))
    if as_json:
        print_json(findings.to_json())
    else:
        measuring.print_table(findings.survival_table(by), names=2)
        if model:
            measuring.print_table(findings.action_table())
        measuring.print_notes(findings.notes())
    if check and not findings.passed:
        sys.exit(1)
