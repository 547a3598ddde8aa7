"""A log, live. A stream reconnects by itself and gives each stored event exactly once."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any

import httpx

from .errors import RemitError, check, reaching
from .generated_operations import AsyncOperations, Operations
from .generated_types import Task
from .request import Request, backoff

# The server writes something at least every 15 s, so a longer silence is a dead connection.
SILENCE_SECONDS = 45


@dataclass
class Event:
    task_id: str
    kind: str
    at: str
    data: dict[str, Any]
    # Live text has neither position.
    seq: int | None = None
    task_seq: int | None = None
    # For `text_delta`, the part of its text that has not been seen yet.
    delta: str = ""


class _Position:
    """Where a stream stands, whichever way it is read."""

    def __init__(self, noun: str, name: str, after: int) -> None:
        self.task_id = name if noun == "tasks" else ""
        self.after = after
        # Whether retention had removed events that were asked for.
        self.truncated = False
        self._request = Request("GET", f"/v1/{noun}/{{}}/events", [name], headers={"Accept": "text/event-stream"})
        self._failures = 0
        self._unread = bytearray()
        self._given: dict[str, int] = {}
        self._text: list[str] = []
        self._ended: Task | None = None

    def _arguments(self, token: str) -> dict[str, Any]:
        return self._request.after(self.after).arguments(token) | {"timeout": SILENCE_SECONDS}

    def _connected(self, response: httpx.Response) -> None:
        check(response)
        self._failures, self._unread = 0, bytearray()
        self.truncated |= response.headers.get("remit-truncated") == "true"

    def _pause(self, error: RemitError | None, retries: int) -> float:
        self._failures += 1
        # A restart takes longer than a request may wait, so a stream is more patient.
        return self._request.pause(error, self._failures - 1, 4 * retries) if error else backoff(0)

    def _events(self, chunk: bytes) -> Iterator[Event]:
        # Lines are split as bytes, since text may hold other characters that Python takes for line ends.
        self._unread += chunk
        if b"\n" in chunk:
            *lines, self._unread = self._unread.split(b"\n")
            for fields in (json.loads(line[5:]) for line in lines if line.startswith(b"data:")):
                yield self._note(Event(**{key: fields[key] for key in fields.keys() & Event.__annotations__.keys()}))

    def _note(self, event: Event) -> Event:
        self.after = (event.task_seq if self.task_id else event.seq) or self.after
        self.truncated |= event.kind == "truncated"
        if event.kind in ("turn_started", "task_finished"):
            self._given.pop(event.task_id, None)
        if event.kind == "text_delta":
            given, text = self._given.get(event.task_id, 0), event.data.get("text", "")
            # A live piece from past a gap is left for the stored text to bring.
            event.delta = text[given - event.data["offset"] :] if given >= event.data["offset"] else ""
            self._given[event.task_id] = given + len(event.delta)
            self._text += [text] if self.task_id and event.task_seq else []
        return event

    def _check_end(self, task: Task, unread: dict[str, Any]) -> None:
        # A server that is shutting down closes a stream early.
        self._ended = task if task["finished_at"] and not unread["items"] else None

    def _outcome(self) -> Task:
        assert self._ended is not None
        return self._ended


class Stream(_Position):
    def __init__(self, client: Operations, noun: str, name: str, after: int) -> None:
        super().__init__(noun, name, after)
        self._client = client

    def __iter__(self) -> Iterator[Event]:
        client = self._client
        while self._ended is None:
            try:
                with reaching(client.http.base_url), client.http.stream(**self._arguments(client.token)) as response:
                    if not response.is_success:
                        response.read()
                    self._connected(response)
                    for chunk in response.iter_bytes():
                        yield from self._events(chunk)
                if task := self.task_id:
                    self._check_end(client.get_task(task), client.list_task_events(task, after=self.after).page())
                time.sleep(0 if self._ended else self._pause(None, client.retries))
            except RemitError as error:
                time.sleep(self._pause(error, client.retries))

    def done(self) -> Task:
        """The task, once it has ended. A parked task has not, and an agent's log never does."""
        for _ in self:
            pass
        return self._outcome()

    def text(self) -> str:
        """Everything that the model wrote, once the task has ended."""
        self.done()
        return "".join(self._text)


class AsyncStream(_Position):
    def __init__(self, client: AsyncOperations, noun: str, name: str, after: int) -> None:
        super().__init__(noun, name, after)
        self._client = client

    async def __aiter__(self) -> AsyncIterator[Event]:
        client = self._client
        while self._ended is None:
            try:
                with reaching(client.http.base_url):
                    async with client.http.stream(**self._arguments(client.token)) as response:
                        if not response.is_success:
                            await response.aread()
                        self._connected(response)
                        async for chunk in response.aiter_bytes():
                            for event in self._events(chunk):
                                yield event
                if task := self.task_id:
                    record = await client.get_task(task)
                    self._check_end(record, await client.list_task_events(task, after=self.after).page())
                await asyncio.sleep(0 if self._ended else self._pause(None, client.retries))
            except RemitError as error:
                await asyncio.sleep(self._pause(error, client.retries))

    async def done(self) -> Task:
        """The task, once it has ended. A parked task has not, and an agent's log never does."""
        async for _ in self:
            pass
        return self._outcome()

    async def text(self) -> str:
        """Everything that the model wrote, once the task has ended."""
        await self.done()
        return "".join(self._text)
