"""The demo: generated help desk traffic, put through the real pipeline on a simulated clock.

Start at `story.play`. `traffic` generates the tickets from `phrases`, `simulation` feeds them to a rollout, and
`narration` tells what came of it. `assurance` runs its tests and its judge against the stand-ins in `scripts`.
"""
