"""A client for Greenroom, plain and async. It imports nothing of the server.

Start reading at `clients`. Both are thin: all requests run on one thread in the background, through a `Link`.
"""

from greenroom_client.admission import Admission, Live, NotLive, Taken
from greenroom_client.clients import AsyncGreenroom, Greenroom
from greenroom_client.outbox import Counts, RejectedRecord
from greenroom_client.records import Action, Decision, Kind, Task
from greenroom_client.work import Reply, Work, Write

__all__ = [
    "Action",
    "Admission",
    "AsyncGreenroom",
    "Counts",
    "Decision",
    "Greenroom",
    "Kind",
    "Live",
    "NotLive",
    "RejectedRecord",
    "Reply",
    "Taken",
    "Task",
    "Work",
    "Write",
]
