"""The catalogue of metrics. Reports, gates, `check` and the docs are all drawn from it."""

from comparators.metrics.catalogue import CATALOGUE, CHECK, OF_BEHAVIOUR, SIGNAL, for_people, metric_named
from comparators.metrics.model import Mark, Metric, Share, count_unread, share

__all__ = [
    "CATALOGUE",
    "CHECK",
    "OF_BEHAVIOUR",
    "SIGNAL",
    "Mark",
    "Metric",
    "Share",
    "count_unread",
    "for_people",
    "metric_named",
    "share",
]
