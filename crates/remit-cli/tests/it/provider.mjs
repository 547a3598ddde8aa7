// The real oidc-provider, on loopback. Whoever types NAME at its login page is NAME@example.com.
// "second-NAME" is another person with that address, "unsure" has an address that was never verified, and of
// "untold" it does not say.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import process from "node:process";

const [modules, redirect, algorithm] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${modules}/`).resolve("oidc-provider"));

const pairs = [["rsa", { modulusLength: 2048 }], ["ec", { namedCurve: "P-256" }], ["ed25519"]];
const server = createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [
      {
        client_id: "remit",
        client_secret: "dummy secret: 100%",
        redirect_uris: [redirect],
        id_token_signed_response_alg: algorithm,
      },
    ],
    claims: { email: ["email", "email_verified"] },
    cookies: { keys: ["dummy"] },
    jwks: { keys: pairs.map((pair) => generateKeyPairSync(...pair).privateKey.export({ format: "jwk" })) },
    pkce: { required: () => true },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({
        sub,
        email: `${sub.replace("second-", "")}@Example.com`,
        ...(sub === "untold" ? {} : { email_verified: sub !== "unsure" }),
      }),
    }),
  });
  server.on("request", provider.callback());
  process.stdout.write(`issuer ${issuer}\n`);
});
// It ends with the test that holds its input.
process.stdin.resume().on("end", () => process.exit());
