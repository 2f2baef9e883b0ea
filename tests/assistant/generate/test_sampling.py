from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexel.assistant import Options
from lexel.assistant.generate.sampling import Sampler
from lexel.errors import FormatError
from lexel.stream import StopFinder

LOGITS = np.log(np.array([0.05, 0.5, 0.15, 0.3], np.float32))


def draws(count, defaults=None, prompt=(), unused=(), **settings):
    sampler = Sampler(Options(**{"seed": 1} | settings), defaults or {}, prompt, list(unused))
    return [sampler.choose(LOGITS) for _ in range(count)]


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [5, 50, 15, 30]),
        ({"temperature": 0.5}, [25, 2500, 225, 900]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"top_k": 3}, [0, 50, 15, 30]),
        ({"top_p": 0.7}, [0, 50, 0, 30]),
        ({"top_p": 0}, [0, 1, 0, 0]),
        ({"min_p": 0.2}, [0, 50, 15, 30]),
        ({"min_p": 1}, [0, 1, 0, 0]),
        ({"unused": [1]}, [5, 0, 15, 30]),
        ({"defaults": {"top_k": 2}}, [0, 50, 0, 30]),
        ({"defaults": {"top_k": 2}, "top_k": 0}, [5, 50, 15, 30]),
    ],
)
def test_ids_are_drawn_in_the_right_shares(settings, weights):
    counts = Counter(draws(1500, **settings))
    assert set(counts) == set(np.flatnonzero(weights))
    shares = [counts[id] / 1500 for id in range(4)]
    assert shares == pytest.approx(np.array(weights) / sum(weights), abs=0.04)


def test_a_seed_repeats():
    assert draws(50, seed=-7) == draws(50, seed=-7) != draws(50, seed=8)


def test_penalties():
    assert draws(4, temperature=0, presence_penalty=1) == [1, 3, 1, 1]
    assert draws(4, temperature=0, frequency_penalty=1) == [1, 3, 1, 2]
    assert draws(2, temperature=0, repetition_penalty=2, prompt=[1]) == [3, 1]


def test_scores_that_are_not_numbers_are_an_error():
    with pytest.raises(FormatError, match="damaged"):
        Sampler(Options(), {}, [], []).choose(np.array([1, np.nan], np.float32))


@given(st.lists(st.text("ab", max_size=4)), st.lists(st.text("ab", min_size=1, max_size=4)))
def test_stops_are_found_however_the_text_is_cut(pieces, stops):
    text, finder = "".join(pieces), StopFinder(stops)
    ends = [n for n in range(len(text) + 1) if text[:n].endswith(tuple(stops))]
    if ends:
        text = text[: ends[0] - max(len(stop) for stop in stops if text[: ends[0]].endswith(stop))]
    assert "".join(map(finder.feed, pieces)) + finder.finish() == text
    assert finder.found == bool(ends)
