import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from shadow.store.right_of_way import RightOfWay
from shadow.store.slices import FEW, RequestSlicer, Slicer


class Time:
    now = 0.0

    def __call__(self):
        return self.now


def work_in_background(right_of_way):
    with right_of_way.in_background("upkeep"):
        return True


def test_work_that_can_wait_stands_aside_until_the_request_is_answered():
    right_of_way = RightOfWay(Time())
    with ThreadPoolExecutor(1) as thread:
        with right_of_way.lane("asked").asking():
            work = thread.submit(work_in_background, right_of_way)
            threading.Event().wait(0.2)
            assert not work.done()
        assert work.result(30)


def test_requests_that_never_let_up_do_not_starve_the_background():
    right_of_way = RightOfWay()
    with ThreadPoolExecutor(4) as threads, right_of_way.lane("asked").asking():
        assert all(threads.map(work_in_background, [right_of_way] * 8, timeout=30))


def test_a_thread_that_holds_a_lock_does_not_stand_aside():
    right_of_way = RightOfWay(Time())

    def write():
        with right_of_way.writing():
            return work_in_background(right_of_way)

    with ThreadPoolExecutor(1) as thread, right_of_way.lane("asked").asking():
        assert thread.submit(write).result(30)


def test_slices_fit_into_a_turn_while_a_neighbour_is_about_and_are_whole_once_it_has_gone():
    right_of_way = RightOfWay(time := Time())
    slicer, seconds_each = Slicer(right_of_way.lane("flooded"), most=1000), right_of_way.turn_seconds / 50
    with right_of_way.lane("quiet").asking():
        pass
    for _ in range(100):
        with slicer.slice(size := slicer.size()):
            time.now += size * seconds_each

    assert 45 <= slicer.size() <= 55
    time.now += 60
    assert slicer.size() == 1000


def test_requests_give_way_only_to_a_far_quieter_rollout():
    right_of_way = RightOfWay(Time())
    busy, as_busy, quiet = (right_of_way.lane(name) for name in ("busy", "as busy", "quiet"))
    with ExitStack() as requests:
        for lane in [busy, as_busy] * 50:
            requests.enter_context(lane.asking())
        assert RequestSlicer(busy, most=256).size() == 256

        requests.enter_context(quiet.asking())
        assert [RequestSlicer(lane, most=256).size() for lane in (busy, quiet)] == [FEW, 256]
