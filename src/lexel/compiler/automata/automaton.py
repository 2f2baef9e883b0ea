"""An automaton's tables (see `Automaton` in native/tables/steps.hpp), and how to join two."""

from array import array
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import product
from typing import TypeVar

from lexel._support.regex_trees.syntax import NoAutomatonError
from lexel.compiler.packing import bundle, code_table, numbers

MAX_CLASSES = 255
MAX_BACKWARD_ENTRIES = 1 << 16
MAX_FORWARD_ENTRIES = 4_000_000
_MAX_JOINING = 200_000  # entries; two larger automata are quicker apart than out of the cache

CUT, DROP = 0x80, 0x01  # what the forward pass says of a byte

State = TypeVar("State")
Column = tuple[tuple[int, int], ...]  # for each forward state, the next one and the flags
_Backward = tuple[int, tuple[int, ...]]


class Seam(IntEnum):
    """What becomes of a text that is cut between two classes, and run as two."""

    CHANGES = 0  # the result may differ
    KEEPS = 1  # it is the same, but for the cut itself
    BREAKS = 2  # and a piece ends there in any case; for Replace, what follows may be replaced


@dataclass(frozen=True)
class Automaton:
    class_of: bytes  # by code point, or by byte
    # For each backward state and class: the state before such a character, its column, and its
    # column if it is the first of its text. A text ends in state 0.
    backward: list[list[tuple[int, int, int]]]
    columns: list[Column]  # the first is for a character's later bytes, the second for the end
    seams: dict[tuple[int, int], Seam]

    def tables(self) -> bytes:
        classes = len(self.backward[0])
        backward: list[int] = []
        for state, row in enumerate(self.backward):
            backward += [before * (2 * classes + 1) << 16 | column for before, column, _ in row]
            backward += [*(first for _, _, first in row), state * (2 * classes + 1) << 16]
        moves = [move for row in zip(*self.columns, strict=True) for move in row]
        drops = any(flags & DROP for _, flags in moves)
        return bundle(
            numbers([classes, len(self.class_of) == 256, drops]),
            code_table(self.class_of, "B"),
            numbers(backward),
            numbers(state * len(self.columns) << 8 | flags for state, flags in moves),
            bytes(self.seams[left, right] for left, right in product(range(classes), repeat=2)),
        )

    def on(self, characters: str) -> "Automaton":
        """The same for bytes, each of which stands for one of `characters`."""
        return replace(self, class_of=bytes(self.class_of[ord(c)] for c in characters))

    def with_swapped(self, first: int, second: int) -> "Automaton":
        class_of = bytearray(self.class_of)
        class_of[first], class_of[second] = class_of[second], class_of[first]
        return replace(self, class_of=bytes(class_of))


def explore(
    start: State, following: Callable[[State], Iterable[State]], limit: int
) -> dict[State, int]:
    """Numbers all the states that can be reached from `start`."""
    found, waiting = {start: 0}, [start]
    while waiting:
        for state in following(waiting.pop()):
            if state not in found:
                found[state] = len(found)
                waiting.append(state)
        check_states(len(found), limit)
    return found


def check_states(size: int, limit: int) -> None:
    if size > limit:
        raise NoAutomatonError("too many states")


def joined(outer: Automaton, inner: Automaton) -> Automaton:
    """One automaton that splits as `inner` does each of the pieces of `outer`.

    Where those pieces begin depends on the forward state of `outer`, which the backward pass does
    not know. So it keeps a state of `inner` for each that this could be.
    """
    both = bytearray(2 * len(outer.class_of))
    both[0::2], both[1::2] = inner.class_of, outer.class_of
    numbered = {pair: n for n, pair in enumerate(dict.fromkeys(array("H", both)))}
    check_states(len(numbered), MAX_CLASSES)
    classes = [divmod(pair, 256) for pair in numbered]
    guesses = len(outer.columns[0])
    # A column of `outer`, and for each of its forward states one of `inner`, or 0 after a drop.
    columns = {(0, (0,) * guesses): 0, (1, (1,) * guesses): 1}

    def step(later: tuple[int, ...], outer_column: int, cls: int) -> tuple[tuple[int, ...], int]:
        states, own = [], []
        for state, flags in outer.columns[outer_column]:
            before, column, first = inner.backward[later[state]][cls]
            states.append(0 if flags else before)
            own.append(0 if flags & DROP else first if flags else column)
        return tuple(states), columns.setdefault((outer_column, tuple(own)), len(columns))

    rows: dict[_Backward, list[tuple[_Backward, int, int]]] = {}

    def row_of(state: _Backward) -> list[_Backward]:
        rows[state] = []
        for outer_class, inner_class in classes:
            before, column, first = outer.backward[state[0]][outer_class]
            states, own = step(state[1], column, inner_class)
            rows[state].append(((before, states), own, step(state[1], first, inner_class)[1]))
        return [before for before, _, _ in rows[state]]

    def moves_from(state: tuple[int, int]) -> Iterable[tuple[tuple[int, int], int]]:
        for outer_column, own in columns:
            outer_state, outer_flags = outer.columns[outer_column][state[0]]
            inner_state, flags = inner.columns[own[state[0]]][state[1]]
            yield (outer_state, inner_state), flags | outer_flags & DROP

    entries = min(MAX_BACKWARD_ENTRIES, 8 * _MAX_JOINING // guesses)
    backward = explore((0, (0,) * guesses), row_of, entries // (2 * len(classes) + 1))
    check_states(len(columns), MAX_BACKWARD_ENTRIES)
    most = _MAX_JOINING // len(columns)
    forward = explore((0, 0), lambda state: (to for to, _ in moves_from(state)), most)
    table = ([(forward[to], flags) for to, flags in moves_from(state)] for state in forward)
    seams = {}
    for (m, left), (n, right) in product(enumerate(classes), repeat=2):
        seam = outer.seams[left[0], right[0]]
        seams[m, n] = inner.seams[left[1], right[1]] if seam is Seam.KEEPS else seam
    return Automaton(
        bytes(map(numbered.__getitem__, array("H", both))),
        [[(backward[to], own, first) for to, own, first in rows[state]] for state in backward],
        list(zip(*table, strict=True)),
        seams,
    )
