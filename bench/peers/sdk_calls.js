// Prints the SDK's methods, in Python's spelling. Then it makes one call for each line, and prints its time.
import { createInterface } from "node:readline";
import { Agents, EventStream, Remit, RemitError, TaskStream } from "@remit/sdk";

const camel = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const snake = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
const methods = (prototype) => Object.getOwnPropertyNames(prototype).filter((name) => name !== "constructor");
const argument = (given) => (given === "tools" ? { balance: () => 7 } : Array.isArray(given) ? Buffer.from(given) : given);

async function finish(result) {
  if (result instanceof TaskStream) await result.done();
  else if (result instanceof EventStream) {
    await result[Symbol.asyncIterator]().next();
    result.close();
  }
}

const own = [Remit.prototype, Object.getPrototypeOf(Remit.prototype)].flatMap(methods);
console.log(JSON.stringify([...own, ...methods(Agents.prototype).map((name) => `agents.${name}`)].map(snake)));
for await (const line of createInterface({ input: process.stdin })) {
  const { url, token, name, arguments: given, options } = JSON.parse(line);
  const client = new Remit({ url, token });
  const [method, part] = camel(name).split(".").reverse();
  const started = performance.now();
  try {
    await finish(await (part ? client[part] : client)[method](...given.map(argument), options));
    console.log((performance.now() - started) / 1000);
  } catch (error) {
    if (!(error instanceof RemitError)) throw error;
    console.log(JSON.stringify(error.message));
  }
}
