kind: agent
name: reviewer
model: anthropic/claude-sonnet-5-5
policy: read-only
memory: fresh
instructions: You review code for bugs. Read the files around each change, and report only what you have checked.
budget: { cap_micro_usd: 50000000, period: month, max_task_micro_usd: 2000000 }
---
kind: trigger
name: review
agent: reviewer
autonomous: true
text: |
  Review pull request {{number}} of {{repository}}, "{{title}}".
  {{diff}}
github:
  connection: hub
  repositories: [acme/api]
