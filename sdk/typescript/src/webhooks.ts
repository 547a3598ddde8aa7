const TOLERANCE_SECONDS = 300;

export class WebhookError extends Error {}

type HeaderSource = Headers | Record<string, string | string[] | undefined>;

function decode(base64: string): Uint8Array<ArrayBuffer> {
  return Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
}

function keyOf(secret: string): Promise<CryptoKey> {
  const hmac = { name: "HMAC", hash: "SHA-256" };
  return crypto.subtle.importKey("raw", decode(secret.replace(/^whsec_/, "")), hmac, false, ["sign", "verify"]);
}

/** The headers with which `receiveWebhook` takes `body`. A trigger fires once for each `id`. */
export async function signWebhook(secret: string, body: string, id: string = crypto.randomUUID()): Promise<Record<string, string>> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const signed = await crypto.subtle.sign("HMAC", await keyOf(secret), new TextEncoder().encode(`${id}.${timestamp}.${body}`));
  const signature = btoa(String.fromCharCode(...new Uint8Array(signed)));
  return { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": `v1,${signature}` };
}

/** Checks a delivery's Standard Webhooks signature and age, and returns its JSON. `body` is as it was received. */
export async function verifyWebhook(secret: string, headers: HeaderSource, body: string | Uint8Array): Promise<unknown> {
  const pairs = typeof headers.entries === "function" ? [...(headers as Headers).entries()] : Object.entries(headers);
  const [id, timestamp, signatures] = ["webhook-id", "webhook-timestamp", "webhook-signature"].map((name) => {
    const value = pairs.find(([key]) => key.toLowerCase() === name)?.[1];
    if (!value) throw new WebhookError(`the header ${name} is missing`);
    return String(value);
  });
  if (!(Math.abs(Date.now() / 1000 - Number(timestamp)) <= TOLERANCE_SECONDS)) {
    throw new WebhookError("the delivery's time is more than five minutes from now");
  }
  const text = typeof body === "string" ? body : new TextDecoder().decode(body);
  const key = await keyOf(secret);
  const signed = new TextEncoder().encode(`${id}.${timestamp}.${text}`);
  for (const [, signature] of signatures.matchAll(/(?:^| )v1,([A-Za-z0-9+/]{43}=)/g)) {
    if (await crypto.subtle.verify("HMAC", key, decode(signature), signed)) return JSON.parse(text);
  }
  throw new WebhookError("the signature does not match");
}
