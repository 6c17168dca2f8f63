"""Was that right? Comparisons, metrics, and the statistics that judge them.

Start at `comparison.compare`, which gives the `facts` of one task. `evidence` counts them, and `metrics` reads them.
"""
