"""Client tools from ordinary functions."""

import inspect
import json
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from .generated_types import ClientTool, PendingCall, PostedResult, Task

Function = Callable[..., Any]
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null", dict: "object"}


@dataclass
class ToolCall:
    """A function gets this in a parameter of this type. The model sets none of it."""

    # It never changes, so it can key the call's effect.
    id: str
    task_id: str
    metadata: dict[str, Any]


def client_tool(function: Function, *, read_only: bool = False, timeout_ms: int | None = None) -> ClientTool:
    """An entry of an agent's `client_tools`, from a function's name, docstring and type hints."""
    hints = get_type_hints(function)
    inputs = [p for p in inspect.signature(function).parameters.values() if hints.get(p.name) is not ToolCall]
    schema = {
        "type": "object",
        "properties": {p.name: _schema(hints.get(p.name, Any)) for p in inputs},
        "required": [p.name for p in inputs if p.default is p.empty],
        "additionalProperties": False,
    }
    name = function.__name__
    tool: ClientTool = {"name": name, "description": inspect.getdoc(function) or name, "schema": schema}
    tool["read_only"] = read_only
    if timeout_ms is not None:
        tool["timeout_ms"] = timeout_ms
    return tool


def _schema(hint: Any) -> dict[str, Any]:
    kind, arguments = get_origin(hint) or hint, get_args(hint)
    if kind is Literal:
        return {"enum": list(arguments)}
    if kind in (Union, types.UnionType):
        return {"anyOf": [_schema(argument) for argument in arguments]}
    if kind is list:
        return {"type": "array", "items": _schema(arguments[0] if arguments else Any)}
    if kind in JSON_TYPES:
        return {"type": JSON_TYPES[kind]}
    if kind is Any:
        return {}
    raise TypeError(f"{hint} is not a JSON type; write this tool's schema by hand")


def invoke(functions: Sequence[Function], task: Task, call: PendingCall) -> Any:
    function = next((function for function in functions if function.__name__ == call["tool"]), None)
    if function is None:
        raise LookupError(f"the application has no function {call['tool']}")
    context = ToolCall(call["tool_call_id"], call["task_id"], task["metadata"])
    given = {name: context for name, hint in get_type_hints(function).items() if hint is ToolCall and name != "return"}
    return function(**call["input"] | given)


def result(call: PendingCall, output: Any) -> PostedResult:
    """What a function returned, or the exception that it raised, as the model will read it."""
    failed = isinstance(output, Exception)
    output = f"{type(output).__name__}: {output}" if failed else output
    text = output if isinstance(output, str) else json.dumps(output, default=str, ensure_ascii=False)
    return {"tool_call_id": call["tool_call_id"], "output": text, "is_error": failed}
