"""A forecast of the ladder: the tasks and days that each stage will take, and what can never be reached.

Start at `forecast.make_plan`. It takes the `traffic` and the agent's `rates`, and has `climb` step the real ladder
through them. `needs` says how long a stage takes, from the `supply` of tasks and the length of a `proof`.
"""

from rollout.planning.forecast import make_plan
from rollout.planning.model import Plan
from rollout.planning.rates import Rates
from rollout.planning.traffic import assumed_traffic, sampled_traffic

__all__ = ["Plan", "Rates", "assumed_traffic", "make_plan", "sampled_traffic"]
