"""Prints the methods of the client named in its argument. Then it makes one call for each line, and prints its time."""

import asyncio
import functools
import inspect
import json
import sys
import time
from typing import Any

import remit

CLIENT = getattr(remit, sys.argv[1])


def balance() -> int:
    return 7


def argument(given: Any) -> Any:
    return [balance] if given == "tools" else bytes(given) if isinstance(given, list) else given


async def settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def finish(result: Any) -> None:
    if hasattr(result, "page"):
        await settled(result.page())
    elif getattr(result, "task_id", None):
        await settled(result.done())
    elif hasattr(result, "__aiter__"):
        events = aiter(result)
        await anext(events)
        await events.aclose()
    elif hasattr(result, "done"):
        next(iter(result))


async def main() -> None:
    client = functools.cache(CLIENT)
    print(json.dumps([name for name in dir(CLIENT) if not name.startswith("_")]), flush=True)
    for call in map(json.loads, sys.stdin):
        method = getattr(client(call["url"], call["token"]), call["name"])
        arguments, started = [argument(given) for given in call["arguments"]], time.perf_counter()
        try:
            await finish(await settled(method(*arguments, **call["options"])))
            print(time.perf_counter() - started, flush=True)
        except remit.RemitError as error:
            print(json.dumps(str(error)), flush=True)


asyncio.run(main())
