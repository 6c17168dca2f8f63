from rollout.reports.report import list_incidents as incidents  # noqa: F401  # MOVED
