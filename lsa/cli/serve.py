"""`lsa serve`: serve an index to a browser and as a JSON API."""

from contextlib import suppress
from typing import Annotated

import typer

from lsa import progress
from lsa.cli.options import IndexOption, open_index
from lsa.cli.terminal import print_notice
from lsa.errors import import_extra


def serve(
    index_directory: IndexOption = None,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Where to listen. Beyond loopback it needs a token."),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port; 0 picks a free one.")
    ] = 8350,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="LSA_TOKEN", metavar="SECRET", help="The bearer token that requests must send."
        ),
    ] = None,
    watch: Annotated[
        bool, typer.Option(help="Whether to update the index when its source files change.")
    ] = True,
) -> None:
    """Serve a search page and a JSON API, and keep the index current.

    Example: lsa serve --port 8080
    """
    http_app = import_extra("lsa.server.http_app", "serve")
    index = open_index(index_directory)

    def print_url(url: str) -> None:
        suffix = "#token=TOKEN" if token else ""
        print_notice(f"Serving {index.path} at {url}{suffix} (Ctrl+C stops)")

    progress.progress_display.set(None)
    with suppress(KeyboardInterrupt):
        http_app.run_server(
            index, host=host, port=port, token=token, watch=watch, on_start=print_url
        )
