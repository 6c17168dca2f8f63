import asyncio

from rollout.api.commits import SharedCommit
from shadow.errors import Unavailable


def submit_together(items, fault):
    """The answers, and the groups that were tried. A group that holds a 0 fails."""
    groups = []

    def commit(group):
        groups.append(group)
        if 0 in group:
            raise fault
        return [-item for item in group]

    async def submit():
        shared = SharedCommit(commit, most=3)
        return await asyncio.gather(*map(shared.submit, items), return_exceptions=True)

    return asyncio.run(submit()), groups


def test_waiting_requests_share_a_commit():
    assert submit_together([1, 2, 3, 4], None) == ([-1, -2, -3, -4], [[1, 2, 3], [4]])


def test_one_requests_fault_does_not_fail_its_neighbours():
    fault = ValueError()
    assert submit_together([1, 0, 3], fault)[0] == [-1, fault, -3]


def test_an_outage_is_not_tried_again_for_each_request():
    outage = Unavailable()
    assert submit_together([1, 0, 3], outage) == ([outage] * 3, [[1, 0, 3]])


def test_requests_that_are_still_being_read_join_the_commit_until_it_is_full():
    groups = []

    def commit(group):
        groups.append(group)
        return group

    async def arrive(shared, turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        await shared.submit(turns)

    async def trickle():
        shared = SharedCommit(commit, most=4)
        await asyncio.gather(*(arrive(shared, turns) for turns in range(0, 12, 2)))

    asyncio.run(trickle())
    assert groups == [[0, 2, 4, 6], [8, 10]]
