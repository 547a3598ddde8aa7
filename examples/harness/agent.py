"""A whole harness for Remit, on Python's standard library. It needs a model in the Anthropic dialect.

It runs `Bash` itself and has Remit run every other tool. It holds no key, policy or budget: Remit judges each call
before this program sees it. See docs/harnesses.md.
"""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

HISTORY = Path(os.environ["REMIT_STATE"]) / "history.json"


def post(path: str, body: dict[str, Any]) -> Any:
    headers = {
        "x-api-key": os.environ["REMIT_INTERNAL_TOKEN"],
        "content-type": "application/json",
    }
    request = urllib.request.Request(f"{os.environ['REMIT_INTERNAL_URL']}/{path}", json.dumps(body).encode(), headers)
    try:
        with urllib.request.urlopen(request) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        # After a 429, Remit starts this program again when the task can go on.
        sys.exit(f"{error.code}: {error.read().decode()}")


def mcp(method: str, **params: Any) -> Any:
    return post("mcp", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def run(name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
    if name == "Bash":
        done = subprocess.run(
            ["bash", "-c", arguments["command"]],
            capture_output=True,
            text=True,
            check=False,
        )
        return done.stdout + done.stderr or "(no output)", done.returncode != 0
    # A denied call has a name that no tool has. Any answer will do, since Remit tells the model the reason.
    answer = mcp("tools/call", name=name, arguments=arguments)
    if "error" in answer:
        return answer["error"]["message"], True
    return "\n".join(part.get("text", "") for part in answer["result"]["content"]), answer["result"]["isError"]


def save(messages: list[Any]) -> None:
    HISTORY.with_suffix(".new").write_text(json.dumps(messages))
    HISTORY.with_suffix(".new").replace(HISTORY)


def main() -> None:
    tools = [
        {
            "name": tool["name"],
            "description": tool["description"],
            "input_schema": tool["inputSchema"],
        }
        for tool in mcp("tools/list")["result"]["tools"]
    ]
    system = Path(os.environ["REMIT_INSTRUCTIONS_FILE"]).read_text()
    messages = json.loads(HISTORY.read_text()) if "REMIT_RESUMED" in os.environ and HISTORY.exists() else []
    # The task at first, and after a pause whatever has happened since.
    messages.append({"role": "user", "content": sys.stdin.read()})
    while True:
        save(messages)
        request = {
            "model": os.environ["REMIT_MODEL"],
            "max_tokens": 8192,
            "system": system,
            "tools": tools,
        }
        content = post("v1/messages", {**request, "messages": messages})["content"]
        messages.append({"role": "assistant", "content": content})
        results = []
        for call in (block for block in content if block["type"] == "tool_use"):
            text, failed = run(call["name"], call["input"])
            results.append(
                {
                    "type": "tool_result",
                    "tool_use_id": call["id"],
                    "content": text,
                    "is_error": failed,
                }
            )
        if not results:
            save(messages)
            print("".join(block.get("text", "") for block in content))
            return
        messages.append({"role": "user", "content": results})


if __name__ == "__main__":
    main()
