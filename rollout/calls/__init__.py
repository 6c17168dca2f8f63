"""The calls that tasks owe to agents and judges: leased from the store, made, and fed back into the pipeline."""
