"""One agent loop, bare or on a durable framework. Arguments: bare, langgraph or dbos, then the mock's address."""

import http.client
import json
import operator
import subprocess
import sys
import uuid
from typing import Annotated, Any, TypedDict

Message = dict[str, Any]
FIRST: Message = {"role": "user", "content": "step"}
connection = http.client.HTTPConnection(sys.argv[2])


def model(messages: list[Message]) -> Message:
    connection.request("POST", "/chat/completions", json.dumps({"messages": messages, "stream": True}).encode())
    first = connection.getresponse().read().split(b"\n", 1)[0].removeprefix(b"data: ")
    return {"role": "assistant", **json.loads(first)["choices"][0]["delta"]}


def tool(call: Message) -> Message:
    command = json.loads(call["function"]["arguments"])["command"]
    output = subprocess.run(["/bin/bash", "-c", command], capture_output=True, text=True, check=True).stdout
    return {"role": "tool", "tool_call_id": call["id"], "content": output}


def loop(ask: Any = model, use: Any = tool) -> None:
    messages = [FIRST]
    while "tool_calls" in (reply := ask(messages)):
        messages += [reply, use(reply["tool_calls"][0])]


class State(TypedDict):
    messages: Annotated[list[Message], operator.add]


def on_langgraph() -> None:
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph

    graph = StateGraph(State)
    graph.add_node("model", lambda state: {"messages": [model(state["messages"])]})
    graph.add_node("tool", lambda state: {"messages": [tool(state["messages"][-1]["tool_calls"][0])]})
    graph.add_edge(START, "model")
    graph.add_edge("tool", "model")
    graph.add_conditional_edges("model", lambda state: "tool" if "tool_calls" in state["messages"][-1] else END)
    with SqliteSaver.from_conn_string("langgraph.db") as saver:
        config = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": 10_000}
        graph.compile(checkpointer=saver).invoke({"messages": [FIRST]}, config, durability="sync")


def on_dbos() -> None:
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.db", "log_level": "ERROR"})
    ask, use = DBOS.step()(model), DBOS.step()(tool)

    def agent() -> None:
        loop(ask, use)

    workflow = DBOS.workflow()(agent)
    DBOS.launch()
    workflow()
    DBOS.destroy()


if sys.argv[1] == "bare":
    loop()
else:
    {"langgraph": on_langgraph, "dbos": on_dbos}[sys.argv[1]]()
