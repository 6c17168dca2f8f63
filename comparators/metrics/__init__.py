"""What Greenroom measures. Gates, reports and the manual all draw on `catalogue`, where each metric is declared once.

`profile` groups the metrics of behaviour into areas, and holds them to the bars of the readiness list.
"""

from comparators.metrics.catalogue import (
    CATALOGUE,
    CHECK,
    SIGNAL,
    Mark,
    Metric,
    Share,
    count_unread,
    for_people,
    metric_named,
    share,
)

#: The names of the metrics that make up the profile.
OF_BEHAVIOUR = tuple(name for name, metric in CATALOGUE.items() if metric.area)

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
