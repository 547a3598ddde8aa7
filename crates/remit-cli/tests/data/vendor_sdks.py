"""A tool loop on each vendor's own SDK, which is told nothing but what its usual variables say."""

import json
import os
import subprocess
from typing import Any

MODEL, DIALECT = os.environ["REMIT_MODEL"], os.environ["REMIT_DIALECT"]
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}


def run(name: str, arguments: Any) -> str:
    if name != "Bash":
        return "no such tool"
    return subprocess.getoutput(arguments["command"]) or "nothing"


def messages(history: list[Any], stream: bool) -> str | None:
    import anthropic

    client: Any = anthropic.Anthropic()
    request = {
        "model": MODEL,
        "max_tokens": 4000,
        "tools": [{"name": "Bash", "input_schema": SCHEMA}],
    }
    if stream:
        with client.messages.stream(**request, messages=history) as events:
            reply = events.get_final_message()
    else:
        reply = client.messages.create(**request, messages=history)
    history.append({"role": "assistant", "content": reply.content})
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [
        {
            "type": "tool_result",
            "tool_use_id": call.id,
            "content": run(call.name, call.input),
        }
        for call in calls
    ]
    history.append({"role": "user", "content": results})
    return None if calls else str(reply.content[-1].text)


def responses(history: list[Any], stream: bool) -> str | None:
    import openai

    client: Any = openai.OpenAI()
    request = {
        "model": MODEL,
        "input": history,
        "tools": [{"type": "function", "name": "Bash", "parameters": SCHEMA}],
    }
    if stream:
        with client.responses.stream(**request) as events:
            reply = events.get_final_response()
    else:
        reply = client.responses.create(**request)
    history.extend(reply.output)
    calls = [item for item in reply.output if item.type == "function_call"]
    for call in calls:
        output = run(call.name, json.loads(call.arguments))
        history.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
    return None if calls else str(reply.output_text)


def chat(history: list[Any], stream: bool) -> str | None:
    import openai

    client: Any = openai.OpenAI()
    tools = [{"type": "function", "function": {"name": "Bash", "parameters": SCHEMA}}]
    if stream:
        with client.chat.completions.stream(model=MODEL, messages=history, tools=tools) as events:
            assert all(event.chunk.choices for event in events if event.type == "chunk")
            reply = events.get_final_completion().choices[0].message
    else:
        reply = client.chat.completions.create(model=MODEL, messages=history, tools=tools).choices[0].message
    history.append(reply.model_dump(exclude_none=True))
    for call in reply.tool_calls or []:
        output = run(call.function.name, json.loads(call.function.arguments))
        history.append({"role": "tool", "tool_call_id": call.id, "content": output})
    return None if reply.tool_calls else str(reply.content)


turn = {"anthropic": messages, "openai-responses": responses, "openai-chat": chat}[DIALECT]
for streamed in (False, True):
    so_far: list[Any] = [{"role": "user", "content": os.environ["REMIT_TASK"]}]
    while (answer := turn(so_far, streamed)) is None:
        pass
    print(answer)
