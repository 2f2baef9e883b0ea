"""`make fuzz` lengthens every seeded test, and `make test-long` adds the heavy cases."""

import os

import pytest


def rounds(usual):
    return usual * int(os.environ.get("LEXEL_FUZZ_ROUNDS", "1"))


def heavy(*values):
    """A case of `parametrize` that `make test` leaves out."""
    return pytest.param(*values, marks=pytest.mark.heavy)
