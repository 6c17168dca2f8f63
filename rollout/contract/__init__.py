"""The contract: one YAML file for each rollout.

`model` has its keys as typed values, and `loader.load_contract` reads a file. The loader refuses `secrets`, what fails
`consistency`, and `hazards`. What is valid but probably not meant gets `advice`.
"""
