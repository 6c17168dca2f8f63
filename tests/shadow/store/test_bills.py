from decimal import Decimal

import pytest

from shadow.store.bills import Bill


@pytest.mark.parametrize("commits", [(5,), (1, 1, 1, 1, 1), (1, 1, 3), (2, 3), (1, 2, 2)])
def test_a_ceiling_is_reached_however_the_calls_were_grouped_into_commits(commits):
    bill = Bill(5, sum(sum([0.0014] * calls) for calls in commits))

    assert bill.room(Decimal("0.007")) == 0
    assert bill.room(Decimal("0.0098")) == 2


def test_what_is_left_of_a_ceiling_has_room_for_one_call():
    assert Bill(5, 0.007).room(Decimal("0.00700001")) == 1


def test_calls_that_cost_nothing_so_far_are_let_in_at_a_doubling_pace():
    assert [Bill(calls, 0).room(Decimal(1)) for calls in (0, 1, 8)] == [1, 1, 8]
