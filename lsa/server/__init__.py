"""The HTTP server and the MCP server, and the read-only queries that they share."""
