"""What Greenroom tells people about a rollout, as values that the terminal, the API and the console lay out.

Nothing here writes to the store. Start at `report.build_report`, which gives each segment's verdict. `overview` and
`attention` make the console's first pages of it, `task` shows one task, and `behaviour` is the agent's profile.
"""
