import random
from functools import partial
from itertools import count, islice
from threading import Barrier, Event

import pytest

from lexel.corpus.engines import Lane, LocalEngine, lanes


def run(workers, function, *generators):
    return LocalEngine(workers).map_lanes(function, [Lane(one, 0) for one in generators])


def each(items):
    yield from items


@pytest.mark.parametrize("workers", [1, 2, 9])
def test_results_keep_their_order(workers):
    rng = random.Random(workers)
    items = [[(lane, n) for n in range(rng.choice([0, 1, 50]))] for lane in range(40)]
    results = run(workers, lambda item, _: item, *(partial(each, some) for some in items))
    assert list(results) == [item for some in items for item in some]


def test_each_worker_reads_a_lane_of_its_own_if_reading_is_slow():
    all_are_reading = Barrier(4, timeout=60)

    def slow():
        yield all_are_reading.wait()

    assert sorted(run(4, lambda item, _: item, *[slow] * 4)) == [0, 1, 2, 3]


def test_work_ahead_of_a_slow_lane_is_early_and_bounded(monkeypatch):
    monkeypatch.setattr(lanes, "_MOST_RESULTS", 30)
    drawn, is_far_ahead = count(), Event()

    def slow():
        assert is_far_ahead.wait(60)
        yield "first"

    def note(item, is_early):
        if item == 29:
            is_far_ahead.set()
        return item, is_early

    results = run(2, note, slow, partial(each, iter(drawn.__next__, None)))
    assert next(results) == ("first", False)
    assert next(drawn) == 30
    assert list(islice(results, 30)) == [(n, n >= 7) for n in range(30)]
    results.close()


def test_the_first_error_in_order_is_raised_and_every_lane_is_closed():
    has_failed, closed = Event(), []

    def fails_late():
        assert has_failed.wait(60)
        yield from (1, 0, 1)

    def fails_at_once():
        try:
            yield from iter(lambda: "x", None)
        finally:
            closed.append(True)

    def invert(item, _):
        has_failed.set()
        return 1 / item

    results = run(2, invert, fails_late, fails_at_once)
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert closed == [True]
