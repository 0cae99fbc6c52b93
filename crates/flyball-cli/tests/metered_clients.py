"""Has each provider's official package call a tool, streamed and not, and be refused once.

It is run under `flyball meter`, and nothing in it knows of that.
"""

import json
from collections.abc import Callable
from typing import Any

import anthropic
import openai
from google import genai

SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
}
QUESTION = "What is 1 + 2?"


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def by_messages(streams: bool, model: str = "claude-sonnet-5-6") -> str:
    client = anthropic.Anthropic()
    messages: list[Any] = [{"role": "user", "content": QUESTION}]
    request: dict[str, Any] = {
        "model": model,
        "max_tokens": 1000,
        "tools": [{"name": "add", "input_schema": SCHEMA}],
        "messages": messages,
    }
    while True:
        if streams:
            with client.messages.stream(**request) as stream:
                reply: Any = stream.get_final_message()
        else:
            reply = client.messages.create(**request)
        block = reply.content[0]
        if block.type == "text":
            return str(block.text)
        result = {
            "type": "tool_result",
            "tool_use_id": block.id,
            "content": str(add(**block.input)),
        }
        messages += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": [result]},
        ]


def by_chat(streams: bool, model: str = "gpt-5.4-mini") -> str:
    client = openai.OpenAI()
    messages: list[Any] = [{"role": "user", "content": QUESTION}]
    tool = {"type": "function", "function": {"name": "add", "parameters": SCHEMA, "strict": True}}
    request: dict[str, Any] = {"model": model, "tools": [tool], "messages": messages}
    while True:
        if streams:
            with client.chat.completions.stream(**request) as stream:
                reply: Any = stream.get_final_completion()
        else:
            reply = client.chat.completions.create(**request)
        message = reply.choices[0].message
        if not message.tool_calls:
            return str(message.content)
        call = message.tool_calls[0]
        result = str(add(**json.loads(call.function.arguments)))
        messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]


def by_responses(streams: bool, model: str = "gpt-5.4-mini") -> str:
    client = openai.OpenAI()
    items: list[Any] = [{"role": "user", "content": QUESTION}]
    tool = {"type": "function", "name": "add", "parameters": SCHEMA}
    request: dict[str, Any] = {"model": model, "tools": [tool], "input": items}
    while True:
        if streams:
            with client.responses.stream(**request) as stream:
                reply: Any = stream.get_final_response()
        else:
            reply = client.responses.create(**request)
        call = reply.output[0]
        if call.type != "function_call":
            return str(reply.output_text)
        result = str(add(**json.loads(call.arguments)))
        items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": result}]


def by_gemini(streams: bool, model: str = "gemini-2.5-flash") -> str:
    """This package calls the tool itself."""
    client = genai.Client()
    chat = client.chats.create(model=model, config={"tools": [add]})
    if streams:
        return "".join(chunk.text or "" for chunk in chat.send_message_stream(QUESTION))
    return chat.send_message(QUESTION).text or ""


def check(converse: Callable[..., str], refusal: type[Exception]) -> None:
    for streams in (False, True):
        if (text := converse(streams)) != "Grüße, it is 3":
            raise ValueError(f"{converse.__name__} gave {text!r}")
    try:
        converse(False, "unpriced")
    except refusal as error:
        if "no price is known" in str(error):
            return
    raise ValueError(f"{converse.__name__} did not pass on the meter's refusal")


if __name__ == "__main__":
    check(by_messages, anthropic.BadRequestError)
    check(by_chat, openai.BadRequestError)
    check(by_responses, openai.BadRequestError)
    check(by_gemini, genai.errors.ClientError)
