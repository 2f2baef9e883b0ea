"""The tables of an automaton; `Automaton` in native/tables/steps.hpp describes them.

The backward pass finds, at each position, which steps of the pattern lead to a match. Knowing that,
the forward pass takes the path that a backtracking engine would end up on, and never backs up.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from itertools import pairwise, product

from lexel.compiler.automata.backtracker import SUCCESS, Backtracker
from lexel.compiler.automata.syntax import NoAutomatonError, parse
from lexel.compiler.packing import bundle, code_table, numbers
from lexel.definition import Split
from lexel.pipeline.pre_tokenizers import JOINS

MAX_WORK = 4_000_000  # the backward states, times the pattern's parts
MAX_BACKWARD_ENTRIES = 1 << 16

# What the forward pass says of a byte. Mirrored in native/tables/steps.hpp.
CUT, DROP = 0x80, 0x01


class Seam(IntEnum):
    """What becomes of a text that is cut between two classes, and run as two."""

    CHANGES = 0  # the result may differ
    KEEPS = 1  # it is the same, but for the cut itself
    BREAKS = 2  # and a piece ends there in any case; for Replace, what follows may be replaced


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


def splitting(split: Split) -> Flags:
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


def replacing(events: Events) -> int:
    """CUT is where a replacement goes, and DROP is on what it replaces."""
    return CUT * (events.ends_match or events.has_empty_match) | DROP * events.is_in_match


class Automaton:
    def __init__(self, pattern: str, flags: Flags) -> None:
        self._flags = flags
        try:
            self._engine = engine = Backtracker(parse(pattern))
            self._place = cache(engine.at)
            self._classes = range(len(engine.contexts))
            self._end = bytes(len(engine.after_step))  # where no step can be taken
            self._backward = self._backward_states()
            nodes = dict.fromkeys([None, *engine.after_step])
            self._states = list(product(nodes, sorted({0, *engine.contexts})))
            self._moves = cache(self._moves_over)
            self._entries, self._columns = self._numbered_moves()
        except RecursionError:
            raise NoAutomatonError("a long chain of optional parts") from None
        self.class_of = engine.class_of

    @property
    def inserts_at_start(self) -> bool:
        """Whether an empty match can come first in a text."""
        firsts = {row[cls] for row in self._backward.values() for cls in self._classes}
        places = (self._place(outcomes, 0) for outcomes in firsts)
        return any(place.run(self._engine.start) == (SUCCESS, None) for place in places)

    def tables(self, class_of: bytes | bytearray, unsafe: Iterable[int] = ()) -> bytes:
        """`class_of` is by code point, or by byte. No text is cut after a class in `unsafe`."""
        columns = self._columns
        forward = [column[row] for row in range(len(self._states)) for column in columns]
        forward = [(move >> 8) * len(columns) << 8 | move & 0xFF for move in forward]
        drops = any(move & DROP for move in forward)
        header = [len(self._classes), len(columns), len(class_of) == 256, drops]
        return bundle(
            numbers(header),
            code_table(class_of, "B"),
            numbers(self._entries),
            numbers(forward),
            self._seams(set(unsafe)),
        )

    def _backward_states(self) -> dict[bytes, list[bytes]]:
        """For all outcomes that a text can give, those one character earlier, by its class."""
        engine, found, waiting = self._engine, dict[bytes, list[bytes]](), [self._end]
        size = engine.size * len({0, *engine.contexts})
        while waiting:
            if (outcomes := waiting.pop()) not in found:
                places = (self._place(outcomes, context) for context in engine.contexts)
                found[outcomes] = [engine.before(place, cls) for cls, place in enumerate(places)]
                waiting += found[outcomes]
            entries = len(found) * (2 * len(self._classes) + 1)
            if entries > MAX_BACKWARD_ENTRIES or len(found) * size > MAX_WORK:
                raise NoAutomatonError("too many states")
        return found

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

    def _numbered_moves(self) -> tuple[list[int], list[tuple[int, ...]]]:
        """The backward table, and the columns of the forward one that its entries name."""
        number = {state: n for n, state in enumerate(self._states)}
        width = 2 * len(self._classes) + 1
        row = {outcomes: n * width for n, outcomes in enumerate(self._backward)}

        def packed(moves: Iterable[_Move | None]) -> tuple[int, ...]:
            return tuple(number[move[0]] << 8 | move[1] if move else 0 for move in moves)

        @cache
        def column(outcomes: bytes, context: int, is_first: bool) -> int:
            first = [self._move(_START, outcomes, context, True)] * len(number)
            moves = packed(first if is_first else self._moves(outcomes, context))
            return known.setdefault(moves, len(known) + 2)

        known: dict[tuple[int, ...], int] = {}
        backward: list[int] = []
        for outcomes, earlier in self._backward.items():
            symbols = list(zip(earlier, self._engine.contexts, strict=True))
            backward += [row[new] << 16 | column(new, context, False) for new, context in symbols]
            backward += [column(new, context, True) for new, context in symbols]
            backward.append(row[outcomes] << 16)
        if len(known) + 2 > 0xFFFF or len(known) * len(number) > MAX_WORK:
            raise NoAutomatonError("too many states")
        inside = (node is not None for node, _ in number)
        going_on = (Events(False, in_match, False, False, in_match) for in_match in inside)
        inner = packed(zip(number, map(self._flags, going_on), strict=True))
        return backward, [inner, packed(self._moves(self._end, 0)), *known]

    def _seams(self, unsafe: set[int]) -> bytes:
        nexts = [{row[cls] for row in self._backward.values()} for cls in self._classes]
        seams = bytearray()
        for left in self._classes:
            alone, context = self._backward[self._end][left], self._engine.contexts[left]
            moves = {*self._moves(alone, context), self._move(_START, alone, context, True)}
            lasts = set(filter(None, moves))
            for right in self._classes:
                # The backward pass must reach the left character as it would from the end.
                same = all(self._backward[outcomes][left] == alone for outcomes in nexts[right])
                safe = same and left not in unsafe
                seams.append(self._seam(lasts, nexts[right], right) if safe else Seam.CHANGES)
        return bytes(seams)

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
            if self._flags is replacing and (inserts or left_flags & DROP):
                return Seam.CHANGES
            found.add(joined[1])
        return Seam.BREAKS if (any if self._flags is replacing else all)(found) else Seam.KEEPS
