"""A real MCP server, on standard input and output."""

import os

from mcp.server.mcpserver import MCPServer

server = MCPServer("tracker")


@server.tool()
def ticket(number: int) -> str:
    """Look a ticket up."""
    return f"Ticket {number} is open. Asked with {os.environ['TRACKER_KEY']}."


server.run()
