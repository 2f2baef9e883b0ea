from threading import Event

import pytest

from lexel import LexelError
from lexel.corpus.engines import LocalEngine, open_engine


def test_results_keep_their_order():
    done = [Event() for _ in range(4)]

    def last_first(number):
        assert number == 3 or done[number + 1].wait(60)
        done[number].set()
        return number

    assert list(LocalEngine(4).map(last_first, range(4))) == [0, 1, 2, 3]


def test_items_are_drawn_only_a_little_ahead():
    items = iter(range(1000))
    results = LocalEngine(2).map(str, items)
    assert next(results) == "0"
    assert next(items) == 5


def test_earlier_results_come_before_a_failure_to_make_an_item():
    results = LocalEngine(4).map(str, (1 // number for number in (1, 1, 0)))
    assert [next(results), next(results)] == ["1", "1"]
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.parametrize("options", [{"name": "spark"}, {"threads": 0}, {"address": "auto"}])
def test_bad_options(options):
    with pytest.raises(LexelError), open_engine(**options):
        pass
