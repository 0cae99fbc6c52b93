"""Walks a steps file to its end against `flyball mcp`, with the official MCP client."""

import asyncio
import json
import sys
from typing import Any

from mcp import Client, StdioServerParameters, stdio_client

OUTPUT = {"n": 3}


def connect(*options: str) -> Client:
    flyball, steps = sys.argv[1:]
    server = StdioServerParameters(command=flyball, args=["mcp", "--steps", steps, *options])
    return Client(stdio_client(server))


async def with_the_fixed_tool() -> Any:
    async with connect() as client:
        state = (await client.call_tool("reasoning", {})).structured_content
        while not state["complete"]:
            arguments = {"step": state["current"]["name"], "output": OUTPUT}
            state = (await client.call_tool("reasoning", arguments)).structured_content
        return state["outputs"]


async def with_a_tool_for_each_step() -> list[str]:
    called: list[str] = []
    async with connect("--tool-per-step") as client, client.listen(tools_list_changed=True) as news:
        while (name := (await client.list_tools()).tools[0].name).startswith("reasoning_"):
            await client.call_tool(name, OUTPUT)
            called.append(name)
            await anext(news)
    return called


async def main() -> None:
    async with asyncio.timeout(60):
        walked = {
            "fixed": await with_the_fixed_tool(),
            "per_step": await with_a_tool_for_each_step(),
        }
    print(json.dumps(walked))


asyncio.run(main())
