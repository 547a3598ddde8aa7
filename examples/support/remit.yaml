kind: policy
name: support
default: deny
rules:
  - { tools: refund, when: input.amount <= 100, verdict: allow }
  - { tools: refund, verdict: approve, reason: a refund of over $100 }
---
kind: agent
name: support
model: anthropic/claude-sonnet-5-5
policy: support
instructions: You answer customers. Refund an order that arrived broken, and never split a refund.
budget: { cap_micro_usd: 50000000, period: month, max_task_micro_usd: 500000 }
tools: { sandbox: none }
client_tools:
  - name: refund
    description: Refunds whole dollars of one of the customer's orders.
    schema:
      type: object
      properties: { order: { type: string }, amount: { type: integer, minimum: 1 } }
      required: [order, amount]
