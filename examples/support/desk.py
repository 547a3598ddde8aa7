"""Sends a customer's message to the support agent, and carries out the refunds that Remit lets through."""

import json
import os
import sys
import time
from typing import Any
from urllib.request import Request, urlopen


def api(path: str, body: object = None) -> dict[str, Any]:
    data = None if body is None else json.dumps(body).encode()
    headers = {"Authorization": f"Bearer {os.environ['REMIT_TOKEN']}", "Content-Type": "application/json"}
    with urlopen(Request(os.environ["REMIT_URL"] + path, data, headers), timeout=60) as reply:
        return dict(json.load(reply))


def refund(customer: str, order: str, amount: int) -> str:
    """Your payment system goes here."""
    outcome = f"Refunded ${amount} to {customer} for order {order!a}."
    print(outcome)
    return outcome


customer, text = sys.argv[1:]
task = api("/v1/agents/support/tasks", {"text": text, "memory_key": customer, "metadata": {"customer": customer}})
while not task["finished_at"]:
    time.sleep(0.5)
    task = api(f"/v1/tasks/{task['id']}")
    for call in task["pending_tool_calls"]:
        # The model cannot alter the metadata, so it cannot choose whom to pay.
        output = refund(task["metadata"]["customer"], call["input"]["order"], call["input"]["amount"])
        result = {"tool_call_id": call["tool_call_id"], "output": output}
        api(f"/v1/tasks/{task['id']}/tool_results", {"results": [result]})
print(json.dumps(task["result"] or task["error"]))
