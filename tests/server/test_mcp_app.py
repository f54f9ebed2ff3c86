"""`lsa mcp` as a subprocess, driven by the SDK's client."""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters


def test_an_agent_searches_reads_and_sees_updates(index, tmp_path):
    (tmp_path / "private.txt").write_text("rocket")
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "lsa", "mcp", "-i", str(index.path)],
        env=dict(os.environ),
    )

    async def run_session():
        async with Client(server, read_timeout_seconds=120) as client:

            async def call_tool(name, **arguments):
                result = await client.call_tool(name, arguments)
                return result.content[0].text if result.is_error else result.structured_content

            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == ["search", "similar", "read"]
            assert all(tool.annotations.read_only_hint for tool in tools)

            hit = (await call_tool("search", query="gasket"))["hits"][0]
            assert "Replace the gasket" in hit["passage"]
            section = await call_tool("read", id=hit["id"], section=hit["location"])
            assert "Replace the gasket" in section["text"]

            similar = await call_tool("similar", id="old", where=["year>2000"])
            assert [hit["id"] for hit in similar["hits"]] == ["new"]
            assert "No document" in await call_tool("read", id="private.txt")
            assert "No document" in await call_tool("similar", id="private.txt")
            assert "100" in await call_tool("search", query="rocket", top=101)

            index.add({"added": "quokka"})
            assert (await call_tool("search", query="quokka"))["hits"][0]["id"] == "added"

    asyncio.run(run_session())
