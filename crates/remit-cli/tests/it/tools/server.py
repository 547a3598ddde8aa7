"""A stdio MCP server whose tools depend on the file /workspace/drift."""

import json
import os
import sys
import time
from typing import Any

NAMES = ["count", "look.around/here", "note", "crash", "hang"]


def tools() -> list[dict[str, Any]]:
    drifted = os.path.exists("/workspace/drift")
    return [
        {
            "name": name,
            "description": "Changed." if drifted and name == "count" else "A tool.",
            "inputSchema": {
                "type": "object",
                "properties": {"text": {"type": "string"}},
            },
            "annotations": {"readOnlyHint": name == "count"},
        }
        for name in NAMES + (["new"] if drifted else [])
    ]


def call(name: str, text: str, count: int) -> str:
    if name == "crash":
        sys.exit(3)
    if name == "hang":
        time.sleep(3600)
    if name == "note":
        with open("note.txt", "w") as file:
            file.write(text)
    return json.dumps(dict(os.environ)) if name.startswith("look") else f"{os.environ['GREETING']} {count}"


def main() -> None:
    count = 0
    for line in sys.stdin:
        request = json.loads(line)
        params, reply = (
            request.get("params", {}),
            {"jsonrpc": "2.0", "id": request.get("id")},
        )
        print("noise " * 20_000, file=sys.stderr)
        if request["method"] == "initialize":
            about = {"name": "desk", "version": "1"}
            reply["result"] = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": about,
            }
        elif request["method"] == "tools/list":
            reply["result"] = {"tools": tools()}
        elif request["method"] == "tools/call":
            count += 1
            text = call(params["name"], params["arguments"].get("text", ""), count)
            reply["result"] = {"content": [{"type": "text", "text": text}]}
        else:
            reply["error"] = {"code": -32601, "message": "no such method"}
        if "id" in request:
            print(json.dumps(reply), flush=True)


main()
