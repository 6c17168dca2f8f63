"""What would the agent do? Records, the store, and agents that run without side effects.

Start at `records`, whose six types everything else is made from.
"""
