"""The two clients: every route as a method, with streams and client tools on top."""

import asyncio
import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Unpack

from . import tools
from .errors import ConflictError
from .generated_operations import AsyncOperations, Operations
from .generated_types import NewTask, Task
from .streams import AsyncStream, Event, Stream


def _parks(event: Event) -> bool:
    return event.kind == "status_changed" and event.data["status"] == "waiting"


class Remit(Operations):
    def send_message(self, agent: str, /, **task: Unpack[NewTask]) -> Stream:
        """Sends a task, and returns its stream."""
        return self.watch_task(self.send_task(agent, **task)["id"])

    def watch_task(self, task: str, *, after: int = 0) -> Stream:
        return Stream(self, "tasks", task, after)

    def watch_agent(self, agent: str, *, after: int = 0) -> Stream:
        return Stream(self, "agents", agent, after)

    def serve_tools(self, task: str, functions: Sequence[tools.Function]) -> Task:
        """Answers a task's client calls until it ends, and returns it."""
        if any(inspect.iscoroutinefunction(function) for function in functions):
            raise TypeError("an async function needs AsyncRemit")
        stream = self.watch_task(task)
        for _ in filter(_parks, stream):
            parked = self.get_task(task)
            for call in parked["pending_tool_calls"]:
                try:
                    output = tools.invoke(functions, parked, call)
                except Exception as error:  # noqa: BLE001 (the model is told, whatever it is)
                    output = error
                # The task may have been cancelled meanwhile.
                with suppress(ConflictError):
                    self.post_tool_results(task, results=[tools.result(call, output)])
        return stream.done()


class AsyncRemit(AsyncOperations):
    async def send_message(self, agent: str, /, **task: Unpack[NewTask]) -> AsyncStream:
        """Sends a task, and returns its stream."""
        return self.watch_task((await self.send_task(agent, **task))["id"])

    def watch_task(self, task: str, *, after: int = 0) -> AsyncStream:
        return AsyncStream(self, "tasks", task, after)

    def watch_agent(self, agent: str, *, after: int = 0) -> AsyncStream:
        return AsyncStream(self, "agents", agent, after)

    async def serve_tools(self, task: str, functions: Sequence[tools.Function]) -> Task:
        """Answers a task's client calls until it ends, and returns it. A plain function runs in a thread."""
        stream = self.watch_task(task)
        async for _ in (event async for event in stream if _parks(event)):
            parked = await self.get_task(task)
            for call in parked["pending_tool_calls"]:
                try:
                    output = await asyncio.to_thread(tools.invoke, functions, parked, call)
                    output = await output if inspect.isawaitable(output) else output
                except Exception as error:  # noqa: BLE001 (the model is told, whatever it is)
                    output = error
                with suppress(ConflictError):
                    await self.post_tool_results(task, results=[tools.result(call, output)])
        return await stream.done()
