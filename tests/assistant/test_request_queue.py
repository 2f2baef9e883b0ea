import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lexel.assistant.request_queue import RequestQueue, Ticket


def never():
    return False


def test_turns_come_in_the_order_of_joining():
    queue, served = RequestQueue(), []
    asked = [threading.Event() for _ in range(5)]
    tickets = [Ticket(event.set) for event in asked]  # a ticket is asked only if it has to wait

    def serve(number):
        with queue.turn(tickets[number]):
            served.append(number)

    with ThreadPoolExecutor(5) as pool, queue.turn(Ticket(never)):
        for ticket in tickets:
            queue.join(ticket)
        for number in reversed(range(5)):
            pool.submit(serve, number)
            asked[number].wait()
        assert (queue.load, served) == (6, [])
    assert (queue.load, served) == (0, [0, 1, 2, 3, 4])


def test_a_free_model_waits_for_the_first_ticket_until_it_leaves():
    queue, first, waits = RequestQueue(), Ticket(never), threading.Event()

    def must_stop():
        with queue.turn(Ticket(waits.set)) as must_stop:
            return must_stop()

    queue.join(first)
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(must_stop)
        waits.wait()
        assert queue.load == 2
        queue.leave(first)
        assert not second.result()


def test_the_holder_enters_again_ahead_of_the_queue_and_counts_once():
    queue = RequestQueue()
    with queue.turn(Ticket(never)):
        queue.join(Ticket(never))
        with queue.turn(Ticket(never)) as must_stop:
            assert (must_stop(), queue.load) == (False, 2)
        assert queue.load == 2
    assert queue.load == 1


def test_an_optional_request_gives_way_only_to_one_that_is_not():
    queue = RequestQueue()
    with queue.turn(Ticket(never, optional=True)) as must_stop:
        queue.join(Ticket(never, optional=True))
        assert not must_stop()
        queue.join(Ticket(never))
        assert must_stop()


def test_a_request_that_gave_up_waiting_never_runs():
    queue, first = RequestQueue(), Ticket(never)
    queue.join(first)
    with queue.turn(Ticket(never, optional=True)) as must_stop:
        queue.leave(first)
        assert (must_stop(), queue.load) == (True, 0)


def test_ctrl_c_while_waiting_frees_the_place():
    def interrupt():
        raise KeyboardInterrupt

    queue = RequestQueue()
    queue.join(Ticket(never))
    with pytest.raises(KeyboardInterrupt), queue.turn(Ticket(interrupt)):
        pass
    assert queue.load == 1
