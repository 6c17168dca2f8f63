"""A forecast of the ladder: the tasks and days that each stage will take, and what can never be reached."""

from rollout.planning.forecast import make_plan
from rollout.planning.model import Plan
from rollout.planning.rates import Rates
from rollout.planning.traffic import assumed_traffic, sampled_traffic

__all__ = ["Plan", "Rates", "assumed_traffic", "make_plan", "sampled_traffic"]
