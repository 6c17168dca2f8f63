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
from comparators.metrics.profile import OF_BEHAVIOUR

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
