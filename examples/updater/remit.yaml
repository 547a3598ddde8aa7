kind: policy
name: updater
default: deny
network: { allow: [registry.npmjs.org] }
rules:
  - { tools: [Read, Glob, Grep, Write, Edit, Bash, open_pull_request], verdict: allow }
---
kind: agent
name: updater
model: anthropic/claude-sonnet-5-5
policy: updater
instructions: You keep dependencies current. Propose only changes with which the tests pass.
budget: { cap_micro_usd: 60000000, period: month, max_task_micro_usd: 2000000 }
---
kind: trigger
name: nightly-updates
agent: updater
autonomous: true
schedule: { cron: "0 3 * * *", tz: UTC }
repositories:
  - { url: "https://github.com/acme/api.git", connection: hub }
text: |
  Update the npm dependencies within their major versions, and run the tests.
  If anything changed, open a pull request on the branch "updates" that lists each new version.
