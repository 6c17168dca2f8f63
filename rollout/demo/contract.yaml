# The demo's contract. All of its traffic is generated.
name: generated-help-desk
scope: Replies and refunds at a demo help desk. All traffic is generated
agent: {kind: recorded, version: replies-v1, model: model-1}
drift: {after_change: 3d}

inputs:
  tasks:
    where: "type == 'ticket.opened'"
    fields: {id: ticket.id, at: time, input: "ticket.{customer: customer, message: message}", labels: tags,
             language: ticket.locale, cohort: ticket.channel, subject: ticket.customer}
  decisions:
    where: "type == 'assistant.suggested'"
    fields: {task_id: ticket_id, at: time, behaviour: next_step, text: reply.body, actions: reply.operations,
             version: assistant, model: model, latency_ms: took_ms}
    values: {behaviour: {reply: act, escalate: hand_off}}
  outcomes:
    where: "type == 'ticket.answered'"
    fields: {task_id: ticket_id, at: time, text: reply.body, actions: reply.operations, status: suggestion}
    values: {status: {sent_as_is: unchanged, reworked: edited, dismissed: discarded}}

# The refunds are held to the same bar as `agreed`, by the implied gate `writes_agreed`.
gates:
  - {metric: agreed, at_least: 0.8}
  - {metric: coverage, at_least: 0.8}

tools:
  refund:
    effect: write
    amount: amount
    max_amount: 100
    target: {argument: customer, task: input.customer}

stages:
  - name: shadow
    mode: shadow
    lasts: 2d
    gates: [{metric: agreed, at_least: 0.6}, {metric: coverage, at_least: 0.8}]
  - {name: drafts, mode: draft, lasts: 3d}
  - name: canary
    mode: live
    languages: [de]
    approval: true
    percent: 25
    pick_by: task
    budget: {actions: 25, amount: 500, per: 1d}
    tools: {refund: {max_amount: 40}}
