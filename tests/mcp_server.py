"""An MCP server from the official SDK. Give it a port to serve HTTP, or nothing for stdio."""

import os
import sys

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("depot", log_level="WARNING")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_stock(item: str) -> str:
    """Says how many of an item are in stock."""
    return f"There are 4711 of {item} in stock."


@server.tool(name="orders.place")
def place(item: str, count: int) -> dict[str, int]:
    """Orders an item."""
    return {item: count}


@server.tool()
def crash() -> None:
    """Ends the server in the middle of a call."""
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
