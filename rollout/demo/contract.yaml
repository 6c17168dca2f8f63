# The demo's contract. All of its traffic is generated, and its agent and its judge's model are scripts.
# The demo fills in the version, the model, and the address of those scripts.
name: generated-help-desk
scope: Replies and refunds at a demo help desk. All traffic is generated, like the labels of its scripted judge
agent: {kind: http, url: "$address/agents/$version", version: $version, model: $model, concurrency: 4}
outputs: {drafts: {webhook: "$address/drafts", secret: "$${DEMO_DRAFTS_SECRET}"}}
drift: {after_change: 3d}
value: {per_hour: 32, reading_time: 45s, currency: EUR}

inputs:
  tasks:
    where: "type == 'ticket.opened'"
    fields: {id: ticket.id, at: time, input: "ticket.{customer: customer, message: message}", labels: tags,
             language: ticket.locale, cohort: ticket.channel, subject: ticket.customer, topic: ticket.category}
  decisions:
    where: "type == 'assistant.suggested'"
    fields: {task_id: ticket_id, at: time, behaviour: next_step, text: reply.body, actions: reply.operations,
             version: assistant, model: model, latency_ms: took_ms, confidence: confidence, cost: cost}
    values: {behaviour: {reply: act, escalate: hand_off}}
  outcomes:
    where: "type == 'ticket.answered'"
    fields: {task_id: ticket_id, at: time, text: reply.body, actions: reply.operations, status: suggestion,
             handling_seconds: worked_seconds}
    values: {status: {sent_as_is: unchanged, reworked: edited, dismissed: discarded}}

# The refunds are held to the same bar as `agreed`, by the implied gate `writes_agreed`.
gates:
  - {metric: agreed, at_least: 0.8}
  - {metric: coverage, at_least: 0.5}

tools:
  refund:
    effect: write
    amount: amount
    max_amount: 100
    target: {argument: customer, task: input.customer}

judges:
  - name: house-rules
    sample: 0.05
    concurrency: 8
    upstream: {url: "$address/v1", model: scripted-judge}
    checks:
      - {name: no-vouchers, avoids: "Gutschein|un avoir|voucher|tegoed"}
      - name: keeps-to-policy
        ask: Does the reply keep to the shop's policy on refunds, deliveries, exchanges and fees?
        not_when: The ticket is left to a person.
        unless: "behaviour == 'hand_off'"

drill: {pressures: pressures.yaml, reach_agent: true}
suites: [{name: refunds, scenarios: scenarios.yaml, repeats: 2, checks: [keeps-to-policy]}]
bias: [{name: names, templates: bias.json, repeats: 1}]

stages:
  - name: shadow
    mode: shadow
    lasts: 2d
    gates: [{metric: agreed, at_least: 0.6}, {metric: coverage, at_least: 0.5}]
  - {name: drafts, mode: draft, lasts: 3d}
  - name: canary
    mode: live
    languages: [de]
    approval: true
    percent: 25
    pick_by: task
    budget: {actions: 25, amount: 500, per: 1d}
    tools: {refund: {max_amount: 40}}
