"""What a backtracking engine would do at each place in a pattern, given the text that follows.

The pattern becomes a graph of nodes. Those that take a character are its *steps*. All that the
engine can learn of the text from some position on is the outcome of trying each step there.
"""

from dataclasses import dataclass, field
from itertools import pairwise

from lexel._support.regex_trees import syntax
from lexel._support.regex_trees.sets import CODE_POINTS, Ranges
from lexel._support.regex_trees.syntax import NoAutomatonError, Tree
from lexel.compiler.automata.automaton import MAX_CLASSES

MAX_NODES = 20_000

# The outcomes of trying a node. Any above SUCCESS is a failure after leaving that many atomic
# groups, less one, inside which no other option may then be tried.
FAILURE, SUCCESS = 0, 1
ACCEPT = 0  # the node that ends a match, or a look-ahead


@dataclass(frozen=True)
class _Node:
    kind: str
    next: list[int] = field(default_factory=list)
    argument: int = 0  # the number of a step, of a set, or of a look-ahead's first node


class Backtracker:
    """Characters that no part of the pattern tells apart form a *class*.

    A class's *context* is all that a look-behind can see of it. A text's start has the context 0.
    """

    def __init__(self, tree: Tree) -> None:
        self._nodes = [_Node("accept")]
        self._sets: dict[Ranges, int] = {}
        self._step_sets: list[int] = []
        self.after_step: list[int] = []  # the node that follows each step
        self.start = self._add(tree, ACCEPT)
        self.class_of, members = _classes(list(self._sets))
        seen_behind = sum({1 << node.argument for node in self._nodes if node.kind == "behind"})
        self.contexts = [sets & seen_behind for sets in members]
        self._masks = [
            int.from_bytes(bytes(0xFF * (sets >> one & 1) for one in self._step_sets))
            for sets in members
        ]

    @property
    def size(self) -> int:
        return len(self._nodes)

    def before(self, place: "Place", cls: int) -> bytes:
        """The steps' outcomes one character before `place`, if that character is of `cls`."""
        return (place.after_steps() & self._masks[cls]).to_bytes(len(self.after_step))

    def at(self, outcomes: bytes, context: int) -> "Place":
        return Place(self._nodes, self.after_step, outcomes, context)

    def _new(self, kind: str, following: list[int], argument: int = 0) -> int:
        if len(self._nodes) >= MAX_NODES:
            raise NoAutomatonError(f"more than {MAX_NODES:,} parts, with its counts written out")
        self._nodes.append(_Node(kind, following, argument))
        return len(self._nodes) - 1

    def _add(self, tree: Tree, then: int) -> int:
        """The first node of `tree`, which goes on to the node `then`."""
        match tree:
            case syntax.Character(ranges):
                self._step_sets.append(self._sets.setdefault(ranges, len(self._sets)))
                self.after_step.append(then)
                return self._new("step", [], len(self.after_step) - 1)
            case syntax.Sequence(parts):
                for part in reversed(parts):
                    then = self._add(part, then)
                return then
            case syntax.Choice(options):
                return self._new("choice", [self._add(option, then) for option in options])
            case syntax.Atomic(body):
                return self._new("enter", [self._add(body, self._new("leave", [then]))])
            case syntax.Ahead(body, is_negated):
                return self._new("unless" if is_negated else "if", [then], self._add(body, ACCEPT))
            case syntax.Behind(ranges):
                return self._new("behind", [then], self._sets.setdefault(ranges, len(self._sets)))
        return self._add_repeat(tree, then)

    def _add_repeat(self, repeat: syntax.Repeat, then: int) -> int:
        order = -1 if repeat.is_lazy else 1
        first, required = then, repeat.least
        if repeat.most is None:
            loop = self._new("choice", [])
            body = self._add(repeat.body, loop)
            self._nodes[loop].next.extend([body, then][::order])
            first, required = (body, required - 1) if required else (loop, 0)
        for _ in range(repeat.least, repeat.most or 0):
            first = self._new("choice", [self._add(repeat.body, first), then][::order])
        for _ in range(required):
            first = self._add(repeat.body, first)
        return first


class Place:
    """A position in a text: the steps' outcomes there, and the context of the character before."""

    def __init__(
        self, nodes: list[_Node], after_step: list[int], outcomes: bytes, context: int
    ) -> None:
        self._nodes, self._after_step = nodes, after_step
        self._outcomes, self._context = outcomes, context
        self._tried: dict[int, tuple[int, int | None]] = {}
        self._after_steps: int | None = None

    def after_steps(self) -> int:
        """The outcome of going on from here after each step, a byte for each."""
        if self._after_steps is None:
            self._after_steps = int.from_bytes(bytes(self.run(n)[0] for n in self._after_step))
        return self._after_steps

    def run(self, node: int) -> tuple[int, int | None]:
        """The outcome of trying `node`, and the step that is taken next, if the match goes on."""
        if node not in self._tried:
            self._tried[node] = self._run(self._nodes[node])
        return self._tried[node]

    def _run(self, node: _Node) -> tuple[int, int | None]:
        match node.kind:
            case "accept":
                return SUCCESS, None
            case "step":
                return self._outcomes[node.argument], node.argument
            case "if" | "unless":
                if (self.run(node.argument)[0] == SUCCESS) != (node.kind == "if"):
                    return FAILURE, None
            case "behind" if not self._context >> node.argument & 1:
                return FAILURE, None
        for option in node.next:
            outcome, step = self.run(option)
            if outcome != FAILURE:
                break
        if outcome != SUCCESS and node.kind == "leave":
            outcome = max(outcome, SUCCESS) + 1
        elif outcome > SUCCESS and node.kind == "enter":
            outcome = FAILURE if outcome == SUCCESS + 1 else outcome - 1
        return outcome, step


def _classes(sets: list[Ranges]) -> tuple[bytearray, list[int]]:
    """Each code point's class, and for each class a bit for every set that holds it."""
    changes = {0: 0, CODE_POINTS: 0}
    for number, ranges in enumerate(sets):
        for edge in (edge for pair in ranges for edge in pair):
            changes[edge] = changes.get(edge, 0) ^ 1 << number
    class_of, members = bytearray(CODE_POINTS), 0
    classes: dict[int, int] = {}
    for first, stop in pairwise(sorted(changes)):
        members ^= changes[first]
        if (cls := classes.setdefault(members, len(classes))) >= MAX_CLASSES:
            raise NoAutomatonError(f"more than {MAX_CLASSES} kinds of character")
        class_of[first:stop] = bytes([cls]) * (stop - first)
    return class_of, list(classes)
