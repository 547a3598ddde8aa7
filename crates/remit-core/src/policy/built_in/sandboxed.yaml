# Everything inside the sandbox is allowed. Whatever leaves it asks.
default: approve
network: { otherwise: approve }
rules:
  - tools: [Bash, Read, Write, Edit, Glob, Grep, message_user, deliver, delegate, browser, storage, sandbox.mcp]
    verdict: allow
