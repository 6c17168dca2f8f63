"""The tables of found topics. A topic holds only words that several people have used, so no erasure changes it."""

from sqlalchemy import Column, Double, Integer, String, Table, Text

from shadow.store.tables import METADATA, key, required

#: One look for topics, among the requests that had none. Whichever replica stores a number first has made it.
TOPIC_SEARCHES = Table(
    "topic_searches",
    METADATA,
    key("rollout", Integer),
    key("number", Integer),
    required("at", Double),
    # How many tasks the rollout had, which tells when another search is worth while.
    required("tasks", Integer),
    # How a request is sorted into the topics that it found, if it found any.
    Column("rule", Text),
)

FOUND_TOPICS = Table(
    "found_topics",
    METADATA,
    key("rollout", Integer),
    # From 1, in the order in which they were found.
    key("id", Integer),
    required("search", Integer),
    required("name", String),
    required("phrases", Text),
)

#: An erased task has no row, since its topic says what it was about.
TASK_TOPICS = Table(
    "task_topics",
    METADATA,
    key("rollout", Integer),
    key("task_id", String),
    # The found topic. A task that was given one, or that fits none, has none.
    Column("topic", Integer),
    # The found topics whose phrases its request matches, with spaces between them.
    Column("phrased", String),
    # The newest found topic that it has been held against.
    required("checked", Integer),
    sqlite_with_rowid=False,
)
