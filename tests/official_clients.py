"""Checks Flyball's requests and its test server with the official openai and anthropic packages.

Usage: official_clients.py BASE_URL EXCHANGES.json
"""

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import anthropic
import openai
from anthropic.types import MessageCreateParams
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import CompletionCreateParams
from openai.types.responses import ResponseCreateParams
from pydantic import TypeAdapter

Json = dict[str, Any]

# DeepSeek and Gemini add these members and want them back. OpenAI's types do not know them.
EXTENSIONS = {"reasoning_content", "extra_content"}


def require_known(sent: object, validated: object, place: str) -> None:
    """Fails if validation dropped a member, which it does with any that the type lacks."""
    if isinstance(sent, dict) and isinstance(validated, Mapping):
        for name in sent.keys() - EXTENSIONS:
            if name not in validated:
                raise ValueError(f"{place}.{name} is not in the package's type")
            require_known(sent[name], validated[name], f"{place}.{name}")
    elif isinstance(sent, list) and isinstance(validated, list | Iterator):
        # An `Iterable` is validated only as it is read.
        for index, (own, item) in enumerate(zip(sent, validated, strict=True)):
            require_known(own, item, f"{place}[{index}]")
    elif sent != validated:
        raise ValueError(f"{place} is {sent!r}, and the package's type makes it {validated!r}")


def read_chat(url: str, request: Json) -> Json:
    client = openai.OpenAI(base_url=url, api_key="made-up", _strict_response_validation=True)
    reply: Any = client.chat.completions.create(**request)
    if request.get("stream"):
        state: ChatCompletionStreamState[None] = ChatCompletionStreamState()
        for chunk in reply:
            state.handle_chunk(chunk)
        reply = state.get_final_completion()
    message = reply.choices[0].message
    calls = [
        [call.id, call.function.name, json.loads(call.function.arguments)]
        for call in message.tool_calls or []
    ]
    tokens = [reply.usage.prompt_tokens, reply.usage.completion_tokens]
    return {"text": message.content or "", "calls": calls, "tokens": tokens}


def read_responses(url: str, request: Json) -> Json:
    client = openai.OpenAI(base_url=url, api_key="made-up", _strict_response_validation=True)
    if request.pop("stream", False):
        with client.responses.stream(**request) as stream:
            reply: Any = stream.get_final_response()
    else:
        reply = client.responses.create(**request)
    calls = [
        [item.call_id, item.name, json.loads(item.arguments)]
        for item in reply.output
        if item.type == "function_call"
    ]
    tokens = [reply.usage.input_tokens, reply.usage.output_tokens]
    return {"text": reply.output_text, "calls": calls, "tokens": tokens}


def read_messages(url: str, request: Json) -> Json:
    client = anthropic.Anthropic(
        base_url=url.removesuffix("/v1"), api_key="made-up", _strict_response_validation=True
    )
    if request.pop("stream", False):
        with client.messages.stream(**request) as stream:
            reply: Any = stream.get_final_message()
    else:
        reply = client.messages.create(**request)
    text = "".join(block.text for block in reply.content if block.type == "text")
    calls = [[it.id, it.name, it.input] for it in reply.content if it.type == "tool_use"]
    tokens = [reply.usage.input_tokens, reply.usage.output_tokens]
    return {"text": text, "calls": calls, "tokens": tokens}


def main(url: str, path: str) -> None:
    apis: dict[str, tuple[TypeAdapter[Any], Any]] = {
        "openai": (TypeAdapter(CompletionCreateParams), read_chat),
        "responses": (TypeAdapter(ResponseCreateParams), read_responses),
        "anthropic": (TypeAdapter(MessageCreateParams), read_messages),
    }
    exchanges = json.loads(Path(path).read_bytes())
    for exchange in exchanges:
        (params, read), request = apis[exchange["api"]], exchange["request"]
        require_known(request, params.validate_python(request), exchange["api"])
        theirs = read(url, request)
        if theirs != exchange["read"]:
            raise ValueError(f"the package reads {theirs}, and Flyball {exchange['read']}")
    print(f"{len(exchanges)} exchanges agree")


if __name__ == "__main__":
    main(*sys.argv[1:])
