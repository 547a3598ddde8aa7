"""Run by the tests of remit-cli, against the real binary, with the built package installed."""

import inspect
import io
import itertools
import os
import re
import tarfile
import unittest
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import remit

GREETING = "Héllo 🌍\u2028 world"
# It loses the first answer to each request that changes something, and cuts every stream short.
FLAKY = os.environ["FLAKY_URL"]


def agent(**fields):
    budget = {"cap_micro_usd": 50_000_000, "period": "month", "max_task_micro_usd": 5_000_000}
    return {"name": str(uuid.uuid4()), "model": "mock/small", "memory": "fresh", "budget": budget, **fields}


def add(a: int, b: int, call: remit.ToolCall) -> str:
    """Adds two numbers."""
    return f"{a + b} for {call.metadata['user']}"


def fail() -> None:
    raise RuntimeError("out of stock")


def archive(name: str, content: bytes) -> bytes:
    packed, entry = io.BytesIO(), tarfile.TarInfo(name)
    entry.size = len(content)
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


class Blocking(unittest.TestCase):
    def setUp(self):
        self.client = self.enterContext(remit.Remit())

    def test_a_message_streams(self):
        name = self.client.create_agent(**agent())["name"]
        stream = self.client.send_message(name, text="greet", metadata={"team": "a b"})
        self.assertEqual("".join(event.delta for event in stream), GREETING)
        self.assertEqual((stream.text(), stream.done()["status"]), (GREETING, "done"))
        self.assertEqual(next(iter(self.client.watch_agent(name, after=4))).seq, 5)
        self.assertEqual(len(list(self.client.list_agent_tasks(name, metadata={"team": "a b"}))), 1)
        self.assertEqual(self.client.get_agent_spend(name, by="task")["groups"][0]["key"], stream.task_id)
        self.assertEqual(self.client.get_diff(stream.task_id), b"")

    def test_errors_have_types(self):
        with self.assertRaises(remit.InvalidInputError) as refused:
            self.client.create_agent(**agent(concurrency=0))
        self.assertEqual(refused.exception.details["field"], "concurrency")
        self.assertRaises(remit.NotFoundError, self.client.get_agent, "no/such")
        self.assertRaises(remit.NotFoundError, self.client.watch_task("tsk_missing").done)
        with remit.Remit(token="wrong") as stranger, remit.Remit(FLAKY, retries=0) as impatient:
            self.assertRaises(remit.UnauthorizedError, stranger.get_agent, "a")
            self.assertRaises(remit.UnavailableError, impatient.create_agent)

    def test_a_bad_connection_repeats_and_loses_nothing(self):
        with remit.Remit(FLAKY) as flaky:
            name = flaky.create_agent(**agent())["name"]
            stream = flaky.send_message(name, text="long")
            seen = [event.task_seq for event in stream if event.task_seq]
        self.assertEqual(seen, [event["task_seq"] for event in self.client.list_task_events(stream.task_id, limit=7)])
        self.assertEqual(len(list(self.client.list_agent_tasks(name))), 1)

    def test_ordinary_functions_serve_client_tools(self):
        self.assertEqual(remit.client_tool(add)["schema"]["required"], ["a", "b"])
        self.assertEqual(remit.client_tool(add, timeout_ms=500)["timeout_ms"], 500)
        policy = self.client.publish_policy(name="python-tools", yaml="default: allow")["name"]
        name = self.client.create_agent(**agent(policy=policy, client_tools=list(map(remit.client_tool, [add, fail]))))
        task = self.client.send_task(name["id"], text="tools", metadata={"user": "ann"})
        result = self.client.serve_tools(task["id"], [add, fail])["result"]
        self.assertEqual(result, "5 for ann; error: RuntimeError: out of stock")

    def test_an_upload_is_a_tasks_workspace(self):
        with remit.Remit(FLAKY) as flaky:
            workspace = {"kind": "upload", "upload": flaky.create_upload(archive("a.txt", b"caf\xe9\n"))["id"]}
        name = self.client.create_agent(**agent())["name"]
        task = self.client.send_message(name, text="append", workspace=workspace).done()["id"]
        self.assertTrue(self.client.get_diff(task).endswith(b" caf\xe9\n+more\n"))
        self.assertIn(task.encode(), self.client.get_agent_spend_csv(name, by="task").splitlines()[1])
        self.assertEqual(len({self.client.fork_task(task, text="x", idempotency_key=k)["id"] for k in "aab"}), 2)
        self.assertRaises(remit.InvalidInputError, self.client.create_upload, b"not an archive")

    def test_a_signature_fires_a_trigger_once_with_no_token(self):
        name, body = self.client.create_agent(**agent())["name"], '{ "word":  "é" }'.encode()
        trigger = self.client.create_trigger(name=name, agent=name, text="Say {{word}}")
        headers = remit.sign_webhook(trigger["ingress_secret"], body)
        with remit.Remit(FLAKY, token=" ") as sender:
            sender.receive_webhook(trigger["id"], body, headers)
            self.assertRaises(remit.UnauthorizedError, sender.receive_webhook, trigger["id"], body + b" ", headers)
            self.assertEqual(sender.healthz(), b"ok")
            self.assertRaisesRegex(ValueError, "REMIT_TOKEN", sender.get_agent, name)
        self.assertEqual(["é" in task["text"] for task in self.client.list_agent_tasks(name)], [True])

    def test_a_real_delivery_verifies(self):
        received = []

        class Receiver(BaseHTTPRequestHandler):
            def do_POST(self):
                received.append((dict(self.headers), self.rfile.read(int(self.headers["content-length"]))))
                self.send_response(204)
                self.end_headers()

        with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
            created = self.client.create_agent(**agent(deliver_to={"url": f"http://127.0.0.1:{receiver.server_port}/"}))
            task = self.client.send_task(created["id"], text="greet")
            receiver.handle_request()
        [(headers, body)], secret = received, created["signing_secret"]
        self.assertIn(task["id"], str(remit.verify_webhook(secret, headers, body)))
        self.assertRaises(remit.WebhookError, remit.verify_webhook, secret, headers, body + b" ")
        self.assertRaises(remit.WebhookError, remit.verify_webhook, secret, {}, body)


class Async(unittest.IsolatedAsyncioTestCase):
    async def test_both_clients_send_every_route_as_the_api_describes_it(self):
        async with httpx.AsyncClient(base_url=os.environ["REMIT_URL"]) as http:
            paths = (await http.get("/openapi.json")).json()["paths"]
        routes = [(path, method, route) for path, methods in paths.items() for method, route in methods.items()]
        self.assertGreater(len(routes), 90)
        sent = []

        async def note(request):
            sent.append(request)

        # With a wrong token, nothing changes.
        blocking = self.enterContext(remit.Remit(token="wrong", retries=0))
        waiting = await self.enterAsyncContext(remit.AsyncRemit(token="wrong", retries=0))
        blocking.http.event_hooks, waiting.http.event_hooks = {"request": [sent.append]}, {"request": [note]}
        for client, (path, method, route) in itertools.product([blocking, waiting], routes):
            function = getattr(client, route["operationId"])
            needed = [p for p in inspect.signature(function).parameters.values() if p.default is p.empty]
            given = [{"content": b"{}", "headers": {}}.get(p.name, "x") for p in needed if p.kind is p.POSITIONAL_ONLY]
            with suppress(remit.RemitError):
                answer = function(*given, **{p.name: "x" for p in needed if p.kind is p.KEYWORD_ONLY})
                answer = answer.page() if hasattr(answer, "page") else answer
                if inspect.isawaitable(answer):
                    await answer
            request = sent.pop()
            self.assertEqual((request.method.lower(), request.url.path), (method, re.sub(r"{\w+}", "x", path)))
            self.assertEqual("authorization" in request.headers, "security" not in route)
            if "requestBody" in route:
                self.assertIn(request.headers["content-type"], route["requestBody"]["content"])

    async def test_a_bad_connection_repeats_and_loses_nothing(self):
        async with remit.AsyncRemit(FLAKY) as flaky, remit.AsyncRemit() as client:
            name = (await flaky.create_agent(**agent()))["name"]
            stream = await flaky.send_message(name, text="long")
            seen = [event.task_seq async for event in stream if event.task_seq]
            self.assertEqual(
                seen, [event["task_seq"] async for event in client.list_task_events(stream.task_id, limit=7)]
            )
            self.assertEqual(
                (await stream.text(), len((await client.list_agent_tasks(name).page())["items"])), ("Done.", 1)
            )
            with self.assertRaises(remit.NotFoundError):
                await client.watch_task("tsk_missing").done()

    async def test_plain_and_async_functions_serve_client_tools(self):
        async def fail() -> None:
            raise RuntimeError("out of stock")

        async with remit.AsyncRemit() as client:
            await client.publish_policy(name="async-tools", yaml="default: allow")
            tools = list(map(remit.client_tool, [add, fail]))
            created = await client.create_agent(**agent(policy="async-tools", client_tools=tools))
            task = await client.send_task(created["id"], text="tools", metadata={"user": "bo"})
            ended = await client.serve_tools(task["id"], [add, fail])
            self.assertEqual(ended["result"], "5 for bo; error: RuntimeError: out of stock")
