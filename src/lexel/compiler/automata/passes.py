"""From a pattern to the two passes of its automaton.

The backward pass finds, at each position, which steps of the pattern lead to a match. Knowing that,
the forward pass takes the path that a backtracking engine would end up on, and never backs up.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise, product

from lexel._support.regex_trees.syntax import NoAutomatonError, parse
from lexel.compiler.automata import automaton
from lexel.compiler.automata.automaton import CUT, DROP, Automaton, Column, Seam
from lexel.compiler.automata.backtracker import SUCCESS, Backtracker
from lexel.definition import Replace, Split
from lexel.pipeline.pre_tokenizers import JOINS

MAX_WORK = 4_000_000  # the backward states, times the pattern's parts


@dataclass(frozen=True)
class Events:
    """What the search comes upon just before a character, or at the end of the text."""

    is_first: bool
    was_in_match: bool
    ends_match: bool
    has_empty_match: bool
    is_in_match: bool


Flags = Callable[[Events], int]
# In the forward pass: the node to go on from, or None outside a match; and the context.
_State = tuple[int | None, int]
_Move = tuple[_State, int]  # the next state, and the flags
_START: _State = (None, 0)


@lru_cache(maxsize=16)
def automaton_of(step: Split | Replace) -> Automaton:
    try:
        return _Passes(
            step.regex, _splitting(step) if isinstance(step, Split) else _replacing
        ).built()
    except RecursionError:
        raise NoAutomatonError("a long chain of optional parts") from None


def inserts_at_start(replace: Replace) -> bool:
    """Whether an empty match can come first in a text."""
    found = automaton_of(replace)
    return any(found.columns[first][0][1] & CUT for row in found.backward for _, _, first in row)


def _splitting(split: Split) -> Flags:
    """CUT starts a piece, and DROP is on what is removed."""

    @cache
    def flags(events: Events) -> int:
        parts = [events.was_in_match, *[True] * events.has_empty_match]
        if events.ends_match or events.has_empty_match or events.is_in_match > events.was_in_match:
            parts.append(events.is_in_match)
        neighbours = pairwise(is_match != split.invert for is_match in parts)
        cuts = events.is_first or not JOINS[split.behavior].issuperset(neighbours)
        drops = split.behavior == "Removed" and events.is_in_match != split.invert
        return CUT * cuts | DROP * drops

    return flags


def _replacing(events: Events) -> int:
    """CUT is where a replacement goes, and DROP is on what it replaces."""
    return CUT * (events.ends_match or events.has_empty_match) | DROP * events.is_in_match


class _Passes:
    def __init__(self, pattern: str, flags: Flags) -> None:
        self._flags = flags
        self._engine = engine = Backtracker(parse(pattern))
        self._place, self._moves = cache(engine.at), cache(self._moves_over)
        self._earlier = cache(self._outcomes_before)
        self._end = bytes(len(engine.after_step))  # where no step can be taken
        contexts = sorted({0, *engine.contexts})
        self._states = list(product(dict.fromkeys([None, *engine.after_step]), contexts))
        most_rows = automaton.MAX_BACKWARD_ENTRIES // (2 * len(engine.contexts) + 1)
        most_work = MAX_WORK // (engine.size * len(contexts))
        self._rows = automaton.explore(self._end, self._earlier, min(most_rows, most_work))

    def built(self) -> Automaton:
        number = {state: n for n, state in enumerate(self._states)}
        columns: dict[Column, int] = {}

        def numbered(moves: Iterable[_Move | None]) -> Column:
            return tuple((number[move[0]], move[1]) if move else (0, 0) for move in moves)

        @cache
        def columns_for(outcomes: bytes, context: int) -> tuple[int, int]:
            first = numbered([self._move(_START, outcomes, context, True)]) * len(number)
            later = numbered(self._moves(outcomes, context))
            automaton.check_states(len(columns) * len(number), automaton.MAX_FORWARD_ENTRIES)
            return columns.setdefault(later, len(columns) + 2), columns.setdefault(
                first, len(columns) + 2
            )

        backward = []
        for outcomes in self._rows:
            symbols = zip(self._earlier(outcomes), self._engine.contexts, strict=True)
            backward.append([(self._rows[new], *columns_for(new, seen)) for new, seen in symbols])
        inside = (node is not None for node, _ in number)
        going_on = (Events(False, in_match, False, False, in_match) for in_match in inside)
        inner = numbered(zip(number, map(self._flags, going_on), strict=True))
        ending = numbered(self._moves(self._end, 0))
        return Automaton(
            bytes(self._engine.class_of), backward, [inner, ending, *columns], self._seams()
        )

    def _outcomes_before(self, outcomes: bytes) -> list[bytes]:
        """Those one character earlier, by its class."""
        places = (self._place(outcomes, context) for context in self._engine.contexts)
        return [self._engine.before(place, cls) for cls, place in enumerate(places)]

    def _move(self, state: _State, outcomes: bytes, context: int, is_first: bool) -> _Move | None:
        """The move over a character with these `outcomes` and `context`; None if it cannot be."""
        node, before = state
        place, step = self._place(outcomes, before), None
        if node is not None:
            outcome, step = place.run(node)
            if outcome != SUCCESS:
                return None
        ends_match, is_empty = node is not None and step is None, False
        if step is None:
            outcome, step = place.run(self._engine.start)
            # An empty match right after another is passed over.
            is_empty = outcome == SUCCESS and step is None and not ends_match
            step = step if outcome == SUCCESS else None
        events = Events(is_first, node is not None, ends_match, is_empty, step is not None)
        following = None if step is None else self._engine.after_step[step]
        return (following, context), self._flags(events)

    def _moves_over(self, outcomes: bytes, context: int) -> list[_Move | None]:
        return [self._move(state, outcomes, context, False) for state in self._states]

    def _seams(self) -> dict[tuple[int, int], Seam]:
        nexts = [set(column) for column in zip(*map(self._earlier, self._rows), strict=True)]
        seams = {}
        for left, context in enumerate(self._engine.contexts):
            alone = self._earlier(self._end)[left]
            moves = {*self._moves(alone, context), self._move(_START, alone, context, True)}
            lasts = set(filter(None, moves))
            for right, own in enumerate(nexts):
                # The backward pass must reach the left character as it would from the end.
                is_same = all(self._earlier(outcomes)[left] == alone for outcomes in own)
                seams[left, right] = self._seam(lasts, own, right) if is_same else Seam.CHANGES
        return seams

    def _seam(self, lasts: set[_Move], nexts: set[bytes], right: int) -> Seam:
        """`lasts` are the moves over the left character, and `nexts` the right one's outcomes."""
        context, found = self._engine.contexts[right], set[int]()
        for (state, left_flags), outcomes in product(lasts, nexts):
            joined = self._move(state, outcomes, context, False)
            apart = self._move(_START, outcomes, context, True)
            ending = self._move(state, self._end, 0, False)
            if not (joined and apart and ending) or joined[0] != apart[0]:
                return Seam.CHANGES
            inserts = (joined[1] | apart[1] | ending[1]) & CUT
            if self._flags is _replacing and (inserts or left_flags & DROP):
                return Seam.CHANGES
            found.add(joined[1])
        return Seam.BREAKS if (any if self._flags is _replacing else all)(found) else Seam.KEEPS
