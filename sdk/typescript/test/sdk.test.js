// Run by the tests of remit-cli, against the real binary, with the built package installed.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";

import { ConflictError, InvalidInputError, NotFoundError, Remit, UnauthorizedError } from "@remit/sdk";
import { RemitError, UnavailableError, WebhookError, signWebhook, verifyWebhook } from "@remit/sdk";

const client = new Remit();
/** It loses the first answer to each request that changes something, and cuts every stream short. */
const flaky = new Remit({ url: process.env.FLAKY_URL });
const budget = { cap_micro_usd: 50_000_000, period: "month", max_task_micro_usd: 5_000_000 };
const create = (fields = {}, through = client) =>
  through.agents.create({ name: crypto.randomUUID(), model: "mock/small", memory: "fresh", budget, ...fields });

async function all(items) {
  const found = [];
  for await (const item of items) found.push(item);
  return found;
}

async function parked(task) {
  for await (const event of client.watchTask(task)) if (event.data.status === "waiting") return;
}

test("a message streams, and its log reads the same by the page and live", async () => {
  const { id } = await create();
  assert.equal((await client.agents.update(id, { completion_window: "flex" })).completion_window, "flex");
  const stream = await client.agents.sendMessage(id, { text: "greet", window: "flex" });
  assert.match(stream.task_id, /^tsk_/);
  const events = await all(stream);
  assert.equal(events.map((event) => event.delta ?? "").join(""), "Héllo 🌍\u2028 world");
  assert.equal(await stream.text(), "Héllo 🌍\u2028 world");
  assert.deepEqual(await stream.done(), await client.agents.task(id, stream.task_id));

  const page = await client.agents.events(id, { after: 2, limit: 3 });
  assert.deepEqual([page.items.map((event) => event.seq), page.earliest_seq, page.truncated], [[3, 4, 5], 1, false]);
  const watch = await client.agents.watch(id, { after: 4 });
  for await (const event of watch) {
    assert.deepEqual(event, page.items[2]);
    watch.close();
    break;
  }
  const agent = await client.agents.get(id);
  assert.deepEqual([agent.status, agent.wakes, agent.tools.delegation.effective], ["idle", 1, false]);
  assert.equal((await client.agents.spend(id, { by: "task" })).groups[0].key, stream.task_id);
  assert.equal((await client.agents.spend(id)).groups.length, 6);
});

test("jobs can be answered, cancelled and listed, and deliver", async () => {
  const { id } = await create();
  const job = await client.agents.sendJob(id, { text: "ask", idempotency_key: "k", metadata: { team: "a b" } });
  assert.equal(job.status, "queued");
  const other = await client.agents.sendJob(id, { text: "ask" });
  await Promise.all([parked(job.id), parked(other.id)]);
  await client.agents.replyTask(id, job.id, "Use staging.");
  assert.ok((await client.agents.cancelTask(id, other.id)).cancel_requested_at);
  assert.equal((await client.watchTask(job.id).done()).status, "done");

  const { items } = await client.agents.deliverables(id);
  const { content, download_url } = await client.agents.deliverable(id, items[0].id);
  assert.deepEqual([content, await (await fetch(download_url)).text()], ["Use staging.", "Use staging."]);
  assert.deepEqual((await all(client.agents.tasks(id, { limit: 1 }))).map((task) => task.id), [other.id, job.id]);
  assert.equal((await client.agents.tasks(id, { metadata: { team: "a b" } })).items.length, 1);
  assert.ok((await all(client.agents.list({ status: "idle", limit: 1 }))).some((agent) => agent.id === id));
  await assert.rejects(client.agents.replyTask(id, job.id, "late"), { name: ConflictError.name, code: "task_not_replyable" });
});

test("errors have types", async () => {
  await assert.rejects(create({ concurrency: 0 }), (error) => error instanceof InvalidInputError && error.details.field === "concurrency");
  await assert.rejects(client.agents.get("no/such"), NotFoundError);
  await assert.rejects(client.watchTask("tsk_missing").done(), NotFoundError);
  await assert.rejects(new Remit({ token: "wrong" }).agents.get("a"), UnauthorizedError);
  await assert.rejects(new Remit({ url: flaky.url, retries: 0 }).createAgent({}), UnavailableError);
});

test("over a bad connection nothing happens twice and no event is lost or repeated", async () => {
  const { id } = await create({}, flaky);
  const stream = await flaky.agents.sendMessage(id, { text: "long" });
  const stored = (await all(stream)).filter((event) => event.seq);
  const log = await all(client.listTaskEvents(stream.task_id, { limit: 7 }));
  assert.deepEqual(stored.map((event) => event.task_seq), log.map((event) => event.task_seq));
  assert.equal((await client.agents.tasks(id)).items.length, 1);
});

test("ordinary functions serve client tools", async () => {
  const { name } = await client.publishPolicy({ name: "node-tools", yaml: "default: allow" });
  const client_tools = ["add", "fail"].map((name) => ({ name, description: name, schema: { type: "object" } }));
  const agent = await create({ policy: name, client_tools });
  const { id } = await client.agents.sendJob(agent.id, { text: "tools", metadata: { user: "ann" } });
  const task = await client.serveTools(id, {
    add: async ({ a, b }, call) => `${a + b} for ${call.metadata.user}`,
    fail: () => assert.fail("out of stock"),
  });
  assert.match(task.result, /^5 for ann; error: .*out of stock/);
});

test("every route is sent as the API describes it", async (t) => {
  const { paths } = await (await fetch(`${client.url}/openapi.json`)).json();
  const routes = Object.entries(paths).flatMap(([path, all]) => Object.entries(all).map((route) => [path, ...route]));
  assert.ok(routes.length > 90);
  // With a wrong token, nothing changes.
  const [stranger, { mock }] = [new Remit({ token: "wrong", retries: 0 }), t.mock.method(globalThis, "fetch")];
  for (const [path, method, { operationId, requestBody, security }] of routes) {
    const name = operationId.replace(/_(\w)/g, (_, letter) => letter.toUpperCase());
    const segments = [...path.matchAll(/{/g)].map(() => "x");
    const answer = stranger[name](...segments, ...(requestBody ? ["{}", {}] : []));
    await answer.then(null, (error) => assert.ok(error instanceof RemitError, error));
    const [url, sent] = mock.calls.at(-1).arguments;
    assert.deepEqual([sent.method.toLowerCase(), new URL(url).pathname], [method, path.replace(/{\w+}/g, "x")]);
    assert.equal(sent.headers.has("authorization"), !security, name);
    assert.ok(!requestBody || sent.headers.get("content-type") in requestBody.content, name);
  }
});

test("what git archives is a task's workspace", async (t) => {
  const cwd = mkdtempSync(`${tmpdir()}/remit-`);
  t.after(() => rmSync(cwd, { recursive: true }));
  writeFileSync(`${cwd}/a.txt`, "café\n", "latin1");
  const commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm Start";
  const upload = await flaky.createUpload(execFileSync("sh", ["-c", `${commit} && git archive --format=tar.gz HEAD`], { cwd }));
  const { id } = await create();
  const stream = await client.agents.sendMessage(id, { text: "append", workspace: { kind: "upload", upload: upload.id } });
  const { id: task } = await stream.done();
  assert.match(Buffer.from(await client.getDiff(task)).toString("latin1"), / café\n\+more\n$/);
  assert.ok(Buffer.from(await client.getAgentSpendCsv(id, { by: "task" })).toString().split("\n")[1].includes(task));
  const fork = async (idempotencyKey) => (await client.forkTask(task, { text: "x" }, { idempotencyKey })).id;
  assert.equal(new Set([await fork("a"), await fork("a"), await fork("b")]).size, 2);
  await assert.rejects(client.createUpload(new Blob(["not an archive"])), InvalidInputError);
});

test("a signature fires a trigger once, with no token", async () => {
  const [{ name }, body] = [await create(), '{ "word":  "é" }'];
  const trigger = await client.createTrigger({ name, agent: name, text: "Say {{word}}" });
  const [sender, headers] = [new Remit({ url: flaky.url, token: "" }), await signWebhook(trigger.ingress_secret, body)];
  await sender.receiveWebhook(trigger.id, body, headers);
  await assert.rejects(sender.receiveWebhook(trigger.id, `${body} `, headers), UnauthorizedError);
  await assert.rejects(sender.getAgent(name), /REMIT_TOKEN/);
  assert.deepEqual((await all(client.agents.tasks(name))).map((task) => task.text.includes("é")), [true]);
});

test("a real delivery verifies, and a changed one does not", async () => {
  const receiver = createServer().listen(0, "127.0.0.1");
  await once(receiver, "listening");
  const agent = await create({ deliver_to: { url: `http://127.0.0.1:${receiver.address().port}/` } });
  const received = once(receiver, "request");
  const task = await client.agents.sendJob(agent.id, { text: "greet" });
  const [request, response] = await received;
  const body = await buffer(request);
  response.end(() => receiver.close().closeAllConnections());
  assert.ok(JSON.stringify(await verifyWebhook(agent.signing_secret, request.headers, body)).includes(task.id));
  await assert.rejects(verifyWebhook(agent.signing_secret, request.headers, `${body} `), WebhookError);
  await assert.rejects(verifyWebhook(agent.signing_secret, { ...request.headers, "webhook-timestamp": "1" }, body), /five minutes/);
});
