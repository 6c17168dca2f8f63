"""The calls that tasks owe to agents and judges: leased from the store, made, and fed back into the pipeline.

`runner` is the loop. `agents` and `judges` each say what their work is, and how it is stored.
"""
