name: example
agent: {kind: recorded, version: v1}
gates:
  - {metric: agreed, at_least: 0.7}  # a reply in other words counts once someone has read it, under Readings in the console
  - {metric: coverage, at_least: 0.8}
stages:
  - {name: shadow, mode: shadow}
