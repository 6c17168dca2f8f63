name: refunds
agent: {kind: recorded, version: v1}
tools:
  refund:
    effect: write
    amount: amount
    max_amount: 50
    never_above: 500
    target: {argument: order, task: input.order}
gates:
  - {metric: agreed, at_least: 0.7}
  - {metric: coverage, at_least: 0.7}
stages:
  - {name: shadow, mode: shadow}
  - {name: drafts, mode: draft}
  - name: canary
    mode: live
    approval: true
    budget: {actions: 10, amount: 200, per: 1d}
