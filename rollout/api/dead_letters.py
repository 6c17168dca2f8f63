"""Routes to list the rejected records, try them again and dismiss them."""

from fastapi import APIRouter

from rollout.api.access import Permission
from rollout.api.offers import offer
from rollout.operations.dead_letters import (
    count_dead_letters,
    dismiss_dead_letters,
    list_dead_letters,
    retry_dead_letters,
)

router = APIRouter()

offer(router, list_dead_letters, Permission.VIEW)
offer(router, count_dead_letters, Permission.VIEW)
offer(router, retry_dead_letters, Permission.STEER)
offer(router, dismiss_dead_letters, Permission.STEER)
