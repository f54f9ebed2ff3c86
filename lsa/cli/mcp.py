"""`lsa mcp`: offer an index to an agent over the Model Context Protocol."""

from lsa import progress
from lsa.cli.options import IndexOption, open_index
from lsa.errors import import_extra


def mcp(index_directory: IndexOption = None) -> None:
    """Offer read-only search tools to an agent, over MCP on standard input and output.

    Example: lsa mcp -i ~/notes/.lsa
    """
    mcp_app = import_extra("lsa.server.mcp_app", "mcp")
    progress.progress_display.set(None)
    mcp_app.create_server(open_index(index_directory)).run("stdio")
