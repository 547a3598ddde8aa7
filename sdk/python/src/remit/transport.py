"""Sending requests and turning pages, blocking and with asyncio."""

import asyncio
import itertools
import json
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import httpx

from .errors import RemitError, check, reaching
from .request import Request

T = TypeVar("T")


@dataclass
class Listing(Generic[T]):
    """Iterate it for the items of every page."""

    _fetch: Callable[[Request], Any]
    _request: Request

    def page(self) -> dict[str, Any]:
        """The first page alone, with its `items` and `next_cursor`."""
        return dict(self._fetch(self._request))

    def __iter__(self) -> Iterator[T]:
        page = self.page()
        yield from page["items"]
        while page["next_cursor"]:
            page = self._fetch(self._request.after(page["next_cursor"]))
            yield from page["items"]


@dataclass
class AsyncListing(Generic[T]):
    """Iterate it with `async for` for the items of every page."""

    _fetch: Callable[[Request], Awaitable[Any]]
    _request: Request

    async def page(self) -> dict[str, Any]:
        """The first page alone, with its `items` and `next_cursor`."""
        return dict(await self._fetch(self._request))

    async def __aiter__(self) -> AsyncIterator[T]:
        page = await self.page()
        while True:
            for item in page["items"]:
                yield item
            if not page["next_cursor"]:
                return
            page = await self._fetch(self._request.after(page["next_cursor"]))


def _token(token: str | None) -> str:
    return (token or os.environ.get("REMIT_TOKEN", "")).strip()


def _settings(url: str | None, timeout: float) -> dict[str, Any]:
    return {
        "base_url": url or os.environ.get("REMIT_URL") or "http://127.0.0.1:7878",
        "timeout": timeout,
        # Each stream holds a connection for as long as its task runs.
        "limits": httpx.Limits(max_connections=None),
    }


class Transport:
    def __init__(self, url: str | None = None, token: str | None = None, *, retries: int = 5, timeout: float = 120):
        """By default, `url` and `token` are `REMIT_URL` and `REMIT_TOKEN`. `timeout` is in seconds, for one try."""
        self.http, self.retries = httpx.Client(**_settings(url, timeout)), retries
        self.token = _token(token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def _bytes(self, request: Request) -> bytes:
        attempts = itertools.count()
        while True:
            try:
                with reaching(self.http.base_url):
                    return check(self.http.request(**request.arguments(self.token))).content
            except RemitError as error:
                time.sleep(request.pause(error, next(attempts), self.retries))

    def _json(self, request: Request) -> Any:
        return json.loads(self._bytes(request))

    def _none(self, request: Request) -> None:
        self._bytes(request)

    def _list(self, request: Request) -> Listing[Any]:
        return Listing(self._json, request)


class AsyncTransport:
    def __init__(self, url: str | None = None, token: str | None = None, *, retries: int = 5, timeout: float = 120):
        """By default, `url` and `token` are `REMIT_URL` and `REMIT_TOKEN`. `timeout` is in seconds, for one try."""
        self.http, self.retries = httpx.AsyncClient(**_settings(url, timeout)), retries
        self.token = _token(token)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.http.aclose()

    async def _bytes(self, request: Request) -> bytes:
        attempts = itertools.count()
        while True:
            try:
                with reaching(self.http.base_url):
                    return check(await self.http.request(**request.arguments(self.token))).content
            except RemitError as error:
                await asyncio.sleep(request.pause(error, next(attempts), self.retries))

    async def _json(self, request: Request) -> Any:
        return json.loads(await self._bytes(request))

    async def _none(self, request: Request) -> None:
        await self._bytes(request)

    def _list(self, request: Request) -> AsyncListing[Any]:
        return AsyncListing(self._json, request)
