"""Writes the SDKs' types and operations from the OpenAPI document on standard input.

    cargo run -q -- schema openapi | python3 scripts/generate_sdks.py [--check]

With --check it changes nothing, and fails if a file has drifted from the document.
"""

import json
import keyword
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

Schema = dict[str, Any]
SDK = Path(__file__).resolve().parent.parent / "sdk"
JSON = "application/json"
NOTICE = "Generated from the OpenAPI document by scripts/generate_sdks.py. Do not edit."
# These would hide a built-in name.
RENAMED = {"Error": "ErrorDetail", "File": "Attachment", "Event": "AgentEvent"}
DOCUMENT: Schema = json.load(sys.stdin)
SCHEMAS: dict[str, Schema] = {n: s for n, s in DOCUMENT["components"]["schemas"].items() if not n.startswith("Page_")}


def name_of(reference: str) -> str:
    name = reference.rsplit("/", 1)[-1]
    return RENAMED.get(name, name)


def resolve(schema: Schema) -> Schema:
    return resolve(DOCUMENT["components"]["schemas"][schema["$ref"].rsplit("/", 1)[-1]]) if "$ref" in schema else schema


def shapes(schema: Schema) -> list[Schema]:
    """The plain objects that a schema can be, with every `allOf` merged."""
    schema = resolve(schema)
    if "oneOf" in schema:
        return [shape for option in schema["oneOf"] for shape in shapes(option)]
    merged = [{"properties": schema.get("properties", {}), "required": schema.get("required", [])}]
    for part in schema.get("allOf", []):
        merged = [
            {"properties": a["properties"] | b["properties"], "required": a["required"] + b["required"]}
            for a in merged
            for b in shapes(part)
        ]
    return merged


def references(schema: Any) -> set[str]:
    return set(re.findall(r'#/components/schemas/(\w+)"', json.dumps(schema)))


def sent_names() -> set[str]:
    """The schemas that a request can hold. In the others, a field that can be null is always there."""
    found = references([op.get("requestBody") for path in DOCUMENT["paths"].values() for op in path.values()])
    while more := references([SCHEMAS[name] for name in found]) - found:
        found |= more
    return found


SENT = sent_names()


def fields(name: str, shape: Schema) -> list[tuple[str, Schema, bool]]:
    def nullable(field: Schema) -> bool:
        return "null" in field.get("type", []) or {"type": "null"} in field.get("oneOf", [])

    answer = name in SCHEMAS and name not in SENT
    return [(k, f, k in shape["required"] or (answer and nullable(f))) for k, f in shape["properties"].items()]


@dataclass
class Language:
    scalars: dict[str, str]
    array: str
    mapping: str
    literal: str

    def type(self, schema: Schema) -> str:
        kind = schema.get("type")
        if "$ref" in schema:
            return name_of(schema["$ref"])
        if "enum" in schema:
            return self.literal.format((", " if self is PYTHON else " | ").join(map(json.dumps, schema["enum"])))
        if "oneOf" in schema or isinstance(kind, list):
            options = schema.get("oneOf") or [schema | {"type": one} for one in kind or []]
            return " | ".join(dict.fromkeys(map(self.type, options)))
        if kind == "array":
            return self.array.format(self.type(schema.get("items") or {}))
        if kind == "object" or "allOf" in schema:
            values = schema.get("additionalProperties")
            return self.mapping.format(self.type(values if isinstance(values, dict) else {}))
        return self.scalars[kind or "any"]


PYTHON = Language(
    {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None", "any": "Any"},
    "list[{}]",
    "dict[str, {}]",
    "Literal[{}]",
)
TYPESCRIPT = Language(
    {
        "string": "string",
        "integer": "number",
        "number": "number",
        "boolean": "boolean",
        "null": "null",
        "any": "unknown",
    },
    "Array<{}>",
    "Record<string, {}>",
    "{}",
)


def is_record(schema: Schema) -> bool:
    """Whether it is an object with named fields, or a choice of such."""
    options = [resolve(option) for option in schema.get("oneOf", [schema])]
    return all("properties" in option or "allOf" in option for option in options) and "$ref" not in schema


@dataclass
class Operation:
    name: str
    summary: str
    method: str
    path: str
    arguments: list[str]
    query: dict[str, Schema]
    required: list[str]
    body: Schema | None
    # The media type of a body that is sent as the caller's own bytes.
    media: str | None
    # Whether the caller gives the headers, which then hold a signature of those bytes.
    signed: bool
    # Whether the caller may choose the idempotency key, and the body has no field for it.
    keyed: bool
    anonymous: bool
    kind: str  # json, list, bytes or none
    result: Schema
    accept: str | None = None


def operation(path: str, method: str, op: Schema) -> Operation:
    contents = [r.get("content", {}) for status, r in op["responses"].items() if status.startswith("2")]
    result: Schema = next((c[JSON]["schema"] for c in contents if JSON in c), {})
    kind = "json" if result else "bytes" if any(contents) else "none"
    in_query = [p for p in op.get("parameters", []) if p["in"] == "query" and p["name"] != "format"]
    query = {p["name"]: p["schema"] for p in in_query}
    if "after" in query and "items" in (page := resolve(result).get("properties", {})):
        kind, result = "list", page["items"]["items"]
    if op["operationId"] in ("list_tasks", "list_agent_tasks"):
        query["metadata"] = {"type": "object", "additionalProperties": {"type": "string"}}
    if op["operationId"].endswith("_events"):
        query["after"] = {"oneOf": [{"type": "integer"}, {"type": "string"}]}
    headers = {p["name"] for p in op.get("parameters", []) if p["in"] == "header"}
    signed = bool(headers - {"Idempotency-Key", "Last-Event-ID"})
    bodies = op.get("requestBody", {}).get("content", {})
    media = next(iter(bodies), None)
    body = bodies[JSON]["schema"] if media == JSON and not signed else None
    has_key = body is not None and "idempotency_key" in resolve(body).get("properties", {})
    return Operation(
        name=op["operationId"],
        summary=op.get("summary", ""),
        method=method.upper(),
        path=path,
        arguments=re.findall(r"{(\w+)}", path),
        query=query,
        required=[p["name"] for p in in_query if p.get("required")],
        body=body,
        media=media if body is None else None,
        signed=signed,
        keyed="Idempotency-Key" in headers and not has_key,
        anonymous=op.get("security") == [{}],
        kind=kind,
        result=result,
    )


def operations() -> list[Operation]:
    found = []
    for path, methods in DOCUMENT["paths"].items():
        for method, described in methods.items():
            found.append(op := operation(path, method, described))
            if "text/csv" in described["responses"].get("200", {}).get("content", {}):
                unpaged = {key: schema for key, schema in op.query.items() if key not in ("limit", "after")}
                csv = replace(op, name=f"{op.name}_csv", summary=f"{op.summary}, as CSV", query=unpaged)
                found.append(replace(csv, kind="bytes", accept="text/csv"))
    return sorted(found, key=lambda op: op.name)


def typescript() -> str:
    def comment(schema: Schema, indent: str = "") -> str:
        text = " ".join(schema.get("description", "").replace("*/", "*\\/").split())
        return f"{indent}/** {text} */\n" if text else ""

    def record(name: str, shape: Schema) -> str:
        lines = [
            f"{comment(field, '  ')}  {key if key.isidentifier() else json.dumps(key)}{'' if always else '?'}: "
            f"{TYPESCRIPT.type(field)};\n"
            for key, field, always in fields(name, shape)
        ]
        return "{\n" + "".join(lines) + "}" if lines else "Record<string, never>"

    out = [f'// {NOTICE}\n\nimport {{ type Content, type Listing, type Page, Transport }} from "./transport.js";\n']
    for name, schema in SCHEMAS.items():
        body = " | ".join(record(name, s) for s in shapes(schema)) if is_record(schema) else TYPESCRIPT.type(schema)
        out.append(f"{comment(schema)}export type {name_of(name)} = {body};\n")
    out.append("/** One method for each route. */\nexport class Operations extends Transport {")
    for op in operations():
        params = [f"{argument}: string" for argument in op.arguments]
        if op.body is not None:
            optional = all(not shape["required"] for shape in shapes(op.body))
            params.append(f"body: {TYPESCRIPT.type(op.body)}{' = {}' if optional else ''}")
        params += ["content: Content"] * bool(op.media) + ["headers: Record<string, string>"] * op.signed
        if op.query:
            keys = "; ".join(f"{k}{'' if k in op.required else '?'}: {TYPESCRIPT.type(s)}" for k, s in op.query.items())
            params.append(f"query: {{ {keys} }}{'' if op.required else ' = {}'}")
        params += ["{ idempotencyKey }: { idempotencyKey?: string } = {}"] * op.keyed
        path = re.sub(r"{(\w+)}", r"${encodeURIComponent(\1)}", op.path)
        result = TYPESCRIPT.type(op.result)
        page = "EventPage" if op.name.endswith("_events") else f"Page<{result}>"
        returns = {"json": f"Promise<{result}>", "list": f"Listing<{result}, {page}>", "bytes": "Promise<Uint8Array>"}
        parts = ["method: " + json.dumps(op.method), f"path: `{path}`"]
        parts += ["body"] * (op.body is not None) + ["query"] * bool(op.query)
        parts += [f'content, media: "{op.media}"'] * bool(op.media) + ["headers"] * op.signed
        parts += [f'headers: {{ accept: "{op.accept}" }}'] * bool(op.accept)
        parts += ["idempotencyKey"] * op.keyed + ["anonymous: true"] * op.anonymous
        camel = re.sub(r"_(\w)", lambda match: match[1].upper(), op.name)
        out.append(
            f"  /** {op.summary} */\n  {camel}({', '.join(params)}): {returns.get(op.kind, 'Promise<void>')} {{\n"
            f"    return this.{op.kind}({{ {', '.join(parts)} }});\n  }}\n"
        )
    return "\n".join(out) + "}\n"


def python_types() -> str:
    def record(name: str, schema_name: str, shape: Schema) -> str:
        typed = [(k, json.dumps(PYTHON.type(f)), always) for k, f, always in fields(schema_name, shape)]
        lines = "".join(f'    "{key}": {kind if always else f"NotRequired[{kind}]"},\n' for key, kind, always in typed)
        return f'{name} = TypedDict("{name}", {{\n{lines}}})\n'

    out = [f'"""{NOTICE}"""\n\nfrom typing import Any, Literal, NotRequired, TypeAlias, TypedDict\n']
    for name, schema in SCHEMAS.items():
        options = shapes(schema) if is_record(schema) else []
        if len(options) == 1:
            out.append(record(name_of(name), name, options[0]))
            continue
        names = [f"{name_of(name)}{index}" for index in range(len(options))]
        out += [record(option, name, shape) for option, shape in zip(names, options, strict=True)]
        out.append(f"{name_of(name)}: TypeAlias = {json.dumps(' | '.join(names) or PYTHON.type(schema))}\n")
    return "\n".join(out)


def python_operations() -> str:
    def qualified(schema: Schema) -> str:
        names = "|".join(map(name_of, SCHEMAS))
        return re.sub(rf'(?<!")\b({names})\b(?!")', r"types.\1", PYTHON.type(schema))

    head = (
        f'"""{NOTICE}"""\n\nfrom __future__ import annotations\n\n'
        "from collections.abc import Mapping\nfrom typing import Any, Unpack, cast\n\n"
        "from . import generated_types as types\nfrom .request import Request\n"
        "from .transport import AsyncListing, AsyncTransport, Listing, Transport\n"
    )
    out = [head]
    for prefix in ("", "Async"):
        out.append(f'\nclass {prefix}Operations({prefix}Transport):\n    """One method for each route."""\n')
        for op in operations():
            names = {key: key + "_" * keyword.iskeyword(key) for key in op.query}
            params = ["self", *(f"{argument}: str" for argument in op.arguments)]
            params += ["content: bytes"] * bool(op.media) + ["headers: Mapping[str, str]"] * op.signed
            params += ["/"] + ["*"] * bool(op.query or op.keyed) + ["idempotency_key: str | None = None"] * op.keyed
            for key, schema in op.query.items():
                kind = qualified(schema).removesuffix(" | None")
                params.append(f"{names[key]}: {kind}" + ("" if key in op.required else " | None = None"))
            request = [
                json.dumps(op.method),
                json.dumps(re.sub(r"{\w+}", "{}", op.path)),
                f"[{', '.join(op.arguments)}]",
            ]
            request += ["query={" + ", ".join(f'"{k}": {v}' for k, v in names.items()) + "}"] * bool(op.query)
            request += [f'content=content, media="{op.media}"'] * bool(op.media) + ["headers=headers"] * op.signed
            request += [f'headers={{"Accept": "{op.accept}"}}'] * bool(op.accept)
            request += ["key=idempotency_key"] * op.keyed + ["anonymous=True"] * op.anonymous
            if op.body is not None:
                named = "$ref" in op.body and is_record(resolve(op.body)) and len(shapes(op.body)) == 1
                params.append(f"**body: Unpack[{qualified(op.body)}]" if named else "**body: Any")
                request.append("body=body")
            result = qualified(op.result)
            returns = {"json": result, "list": f"{prefix}Listing[{result}]", "bytes": "bytes", "none": "None"}[op.kind]
            waits = bool(prefix) and op.kind != "list"
            call = f"{'await ' * waits}self._{op.kind}(Request({', '.join(request)}))"
            call = f"cast({json.dumps(result)}, {call})" if op.kind == "json" and result != "Any" else call
            out.append(
                f"    {'async ' * waits}def {op.name}({', '.join(params)}) -> {returns}:\n"
                f'        """{op.summary}."""\n        return {call}\n'
            )
    return "\n".join(out)


FILES = {
    SDK / "typescript/src/generated.ts": typescript(),
    SDK / "python/src/remit/generated_types.py": python_types(),
    SDK / "python/src/remit/generated_operations.py": python_operations(),
}
for file, text in FILES.items():
    if "--check" not in sys.argv:
        file.write_text(text)
    elif file.read_text() != text:
        sys.exit(f"{file} has drifted from the API. Run: make sdk")
