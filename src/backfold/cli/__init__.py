"""The `backfold` command. Each subcommand is the `command` of the module with its name."""

import sys
from importlib import import_module
from typing import Any

import click

from backfold import __version__
from backfold.core.errors import BackfoldError

# Listed here so that `--help` imports none of them.
COMMANDS = {
    "compact": "Compact a conversation into a request that fits.",
    "explain": "Show what the model receives at a step, and why.",
    "report": "Write a page that shows every step of a session.",
    "search": "Find text in the archive.",
    "recall": "Print the original text at an address.",
    "sessions": "List the stored conversations.",
    "forget": "Delete stored conversations.",
    "serve": "Run the proxy in front of a model's API.",
    "run": "Run an agent through the proxy.",
    "mcp": "Offer search and recall over MCP.",
    "compare": "Replay transcripts under several policies and compare the losses.",
    "eval": "Plant facts, compact, and check what survives.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"backfold.cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BackfoldError as error:
            from backfold.cli.terminal import harmless

            click.echo(f"Error: {harmless(' '.join(str(error).splitlines()))}", err=True)
            sys.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="backfold")
def main() -> None:
    """Context compaction for LLM agents."""
