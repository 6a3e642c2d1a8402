from contextlib import closing

import click

from backfold import __version__
from backfold.cli import options
from backfold.core import recall_tool
from backfold.core.archive import Query
from backfold.core.errors import SettingsError, needs_extra
from backfold.core.quoting import well_formed
from backfold.store import open_archive

HITS = 10


@click.command()
@options.store
@options.owner
def command(store: str, owner: str) -> None:
    """Offer search and recall of the owner's whole archive to an MCP client, on stdio."""
    try:
        from mcp.server.mcpserver import MCPServer
        from mcp.types import ToolAnnotations
    except ImportError:
        raise SettingsError(needs_extra("This command", "mcp")) from None

    server = MCPServer("backfold", version=__version__, log_level="WARNING")
    harmless = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    archive = open_archive(store)

    @server.tool(recall_tool.NAME, None, recall_tool.DESCRIPTION, harmless, structured_output=False)
    def recall(address: str = "", query: str = "", offset: int = 0) -> str:
        answer = recall_tool.answer(
            {"address": address, "query": query, "offset": offset},
            lambda prefix: archive.message(owner, prefix),
            lambda words: archive.search(owner, Query.parse(words), HITS),
            lambda message: archive.history(owner, message),
        )
        return well_formed(answer)

    @server.tool(annotations=harmless, structured_output=False)
    def backfold_search(query: str) -> str:
        """Find where all these words occur in archived conversations. Each hit has an address."""
        return recall(query=query)

    with closing(archive):
        server.run()
