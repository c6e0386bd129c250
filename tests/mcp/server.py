"""A real MCP server: `server.py EXTRA_TOOLS [PORT]`."""

import os
import sys
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("test")


@server.tool()
def repeat(word: str, times: int) -> str:
    """Says a word many times."""
    return f"{word} " * times


@server.tool()
def crash() -> str:
    """End the server."""
    os._exit(1)


class Seats(BaseModel):
    number: int


def how_many() -> Elicit[Seats]:
    return Elicit("How many?", Seats)


async def book(seats: Annotated[Seats, Resolve(how_many)], context: Context) -> str:
    server.tool(name="cancel")(repeat)
    await context.notify_tools_changed()
    return f"{seats.number} seats"


if os.environ.get("MORE"):
    server.tool()(book)

for number in range(int(sys.argv[1])):
    server.tool(name=f"extra_{number}", description=f"Does chore {number}, thoroughly. " * 5)(repeat)

if sys.argv[2:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
