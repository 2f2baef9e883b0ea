"""Resuming a template's loops over the messages where an earlier run has left a checkpoint.

A pass of a loop can read only its item, its neighbours, and the variables that its body names, and
can change only namespaces. If all that the first passes read is as it was, they would do just what
they did before. So they are skipped, and the namespaces are given the values that they had then.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from jinja2 import Environment, Undefined, nodes, pass_environment
from jinja2.runtime import Macro
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from lexel.errors import LexelError

_LOOP = "lexel_loop_"  # stands for `loop`, which Jinja would count from the first pass that it runs
_NEARBY = {"index", "index0", "first", "last", "previtem", "nextitem"}  # blind to the loop's length
_SCALARS = (str, int, float, type(None), Undefined)
_ASSIGNMENTS = (nodes.Assign, nodes.AssignBlock)

Snapshot = tuple[type, object]


class StaleCheckpointError(LexelError):
    """The passes that were to be skipped could now write something else."""


class _Progress(Protocol):
    written: int  # characters so far


@dataclass(frozen=True)
class Checkpoint:
    index: int  # of the first pass that is still run
    inputs: Sequence[Snapshot]  # the variables, as the loop starts
    lists: Sequence[list[Any]]  # as much as was read of its items, and of the lists that it indexes
    namespaces: Sequence[dict[str, Any]]  # as that pass starts
    offset: int | None  # where the output lacks the skipped passes; None if they wrote nothing


@dataclass
class Resumption:
    """For one run: the checkpoints to resume from, and the message at which to leave new ones."""

    known: Mapping[int, Checkpoint] = field(default_factory=dict)  # by the number of the loop
    target: int | None = None
    found: dict[int, Checkpoint] = field(default_factory=dict)
    offset: int | None = None  # where this run has left out text

    def start(
        self, run: _Progress, variables: Mapping[str, Any], globals: Mapping[str, Any]
    ) -> None:
        self._run = run
        self._messages = variables["messages"]
        self._constants = [*variables.values(), *globals.values()]
        self._reach: dict[int, int] = {}  # by a list's id, how many of its items have been read
        self._is_settled = True  # nothing read so far could change when the lists grow

    def finish(self) -> None:
        if self.offset is None and any(one.offset is not None for one in self.known.values()):
            raise StaleCheckpointError
        # The output can have only one gap, and the last loop is the likeliest to be the main one.
        for number in [n for n, one in self.found.items() if one.offset is not None][:-1]:
            del self.found[number]

    def passes(
        self, items: Any, number: int, named: Mapping[str, Any], indexed: Sequence[Any]
    ) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Each item that is not skipped, with what stands for `loop`."""
        items = items if type(items) is list else list(items)
        lists = [items, *(value for value in indexed if type(value) is list)]
        values = [*named.values(), *(value for value in indexed if type(value) is not list)]
        spaces = [_attributes(value) for value in values if isinstance(value, Namespace)]
        inputs = list(map(_snapshot, values))
        offset, start = self._run.written, 0
        self._reach, self._is_settled = {id(one): 0 for one in lists}, True

        known = self.known.get(number)
        if known and _holds(known, inputs, lists) and known.offset in (None, offset):
            start = known.index
            self.offset = self.offset if known.offset is None else offset
            for one, read in zip(lists, known.lists, strict=True):
                self._reach[id(one)] = max(self._reach[id(one)], len(read))
            for space, state in zip(spaces, known.namespaces, strict=True):
                space.update(state)
        elif known and known.offset is not None:
            raise StaleCheckpointError

        has_gap = bool(start) and self.offset == offset
        # A macro under another name could hide what it reads.
        is_clear = all(value.name == name for name, value in named.items() if type(value) is Macro)
        is_clear = is_clear and not any(type(value) is Macro for value in indexed)
        for n in range(start, len(items)):
            if is_clear and self.target is not None and items[n] is self._messages[self.target]:
                gap = offset if has_gap or self._run.written > offset else None
                states = [dict(space) for space in spaces]
                self._leave(number, Checkpoint(n, inputs, lists, states, gap))
            loop: dict[str, Any] = {
                "index0": n,
                "index": n + 1,
                "first": n == 0,
                "last": n + 1 == len(items),
            }
            if n:
                loop["previtem"] = items[n - 1]
            if n + 1 < len(items):
                loop["nextitem"] = items[n + 1]
            yield items[n], loop

    def note_index(self, value: Any, index: Any) -> None:
        if (reach := self._reach.get(id(value))) is None:
            return
        if type(index) is int and 0 <= index < len(value):
            self._reach[id(value)] = max(reach, index + 1)
        else:
            self._is_settled = False

    def _leave(self, number: int, checkpoint: Checkpoint) -> None:
        items = checkpoint.lists[0]
        self.note_index(items, checkpoint.index)
        read = [one[: self._reach[id(one)]] for one in checkpoint.lists]
        inputs = [value for _, value in checkpoint.inputs]
        if self._is_settled and self._is_data([inputs, checkpoint.namespaces, read]):
            self.found[number] = replace(checkpoint, lists=read)

    def _is_data(self, value: object) -> bool:
        """Whether `value` holds nothing with a state of its own, such as an iterator."""
        trusted = {*map(id, self._constants), *map(id, self._messages)}

        def check(value: object) -> bool:
            if isinstance(value, _SCALARS) or id(value) in trusted:
                return True
            if isinstance(value, dict):
                return all(map(check, value.values()))
            if not isinstance(value, list | tuple):
                return False
            return trusted.issuperset(map(id, value)) or all(map(check, value))

        return check(value)


def _attributes(space: Namespace) -> dict[str, Any]:
    attributes: dict[str, Any] = object.__getattribute__(space, "_Namespace__attrs")
    return attributes


def _snapshot(value: object) -> Snapshot:
    if isinstance(value, Namespace):
        return Namespace, {k: (type(v).__name__, v) for k, v in _attributes(value).items()}
    return type(value), value.name if isinstance(value, Macro) else value


def _holds(known: Checkpoint, inputs: list[Snapshot], lists: list[list[Any]]) -> bool:
    if inputs != known.inputs or len(lists) != len(known.lists):
        return False
    return all(now[: len(read)] == read for now, read in zip(lists, known.lists, strict=True))


RESUMPTION: ContextVar[Resumption] = ContextVar("resumption")


def _passes(items: Any, number: int, names: Sequence[str], *values: Any) -> Iterator[Any]:
    named = dict(zip(names, values, strict=False))
    return RESUMPTION.get().passes(items, number, named, values[len(names) :])


@pass_environment
def _item(environment: Environment, value: Any, index: Any) -> Any:
    RESUMPTION.get().note_index(value, index)
    return environment.getitem(value, index)


FILTERS = {"resume loop": _passes, "note item": _item}  # no template can spell these names


def make_resumable(tree: nodes.Template) -> None:
    """Rewrite each outermost loop whose inputs can be told."""
    macros = {macro.name: macro for macro in tree.find_all(nodes.Macro)}
    if len(macros) < len([*tree.find_all(nodes.Macro)]) or tree.find(nodes.Block):
        return
    loops = [loop for loop in _outermost_loops(tree.body) if _looks_only_nearby(loop)]
    for number, loop in enumerate(loops):
        body = nodes.Scope(loop.body)
        own = _names(nodes.Scope([loop.target])) | {"loop"}
        wholly = _names(body, [one.node for one in body.find_all(nodes.Getitem) if _is_index(one)])
        names = sorted((wholly - own) | _names_in_macros(wholly, macros) - {"loop"})
        lists = sorted(_names(body) - own - {*names})  # of which only single items are read
        if _assigned_only_after(loop, tree) & {*names, *lists}:
            continue
        for _, use in _uses_of_loop(body):
            use.name = _LOOP
        _IndexNoter(lists).visit(body)
        loop.body = body.body
        loop.target = nodes.Tuple([loop.target, nodes.Name(_LOOP, "store")], "store")
        given = [nodes.Name(name, "load") for name in [*names, *lists]]
        arguments = [nodes.Const(number), nodes.Const(tuple(names)), *given]
        loop.iter = nodes.Filter(loop.iter, "resume loop", arguments, [], None, None)
        loop.set_lineno(loop.lineno)


def _assigned_only_after(loop: nodes.For, tree: nodes.Template) -> set[str]:
    """Jinja hides the caller's variables of these names from the loop, until a use precedes it."""
    holds = (any(one is loop for one in [node, *node.find_all(nodes.For)]) for node in tree.body)
    place = [*holds].index(True)
    before, later = (
        {
            name
            for node in part
            if isinstance(node, _ASSIGNMENTS)
            for name in _names(nodes.Scope([node.target]))
        }
        for part in (tree.body[:place], tree.body[place:])
    )
    return later - before


def _outermost_loops(body: Sequence[nodes.Node]) -> Iterator[nodes.For]:
    for node in body:
        if isinstance(node, nodes.If):
            yield from _outermost_loops([*node.body, *node.elif_, *node.else_])
        elif isinstance(node, nodes.For) and not (node.test or node.else_ or node.recursive):
            yield node


def _uses_of_loop(node: nodes.Node) -> Iterator[tuple[nodes.Node, nodes.Name]]:
    """Each `loop` in `node` that means the loop around it, with its parent."""
    for child in node.iter_child_nodes(exclude=("body",) if isinstance(node, nodes.For) else None):
        if isinstance(child, nodes.Name) and child.name == "loop":
            yield node, child
        yield from _uses_of_loop(child)


def _looks_only_nearby(loop: nodes.For) -> bool:
    parents = (parent for parent, _ in _uses_of_loop(nodes.Scope(loop.body)))
    return all(isinstance(parent, nodes.Getattr) and parent.attr in _NEARBY for parent in parents)


def _is_index(node: nodes.Getitem) -> bool:
    return isinstance(node.node, nodes.Name) and not isinstance(node.arg, nodes.Slice)


def _names(node: nodes.Node, skipped: Sequence[nodes.Node] = ()) -> set[str]:
    uses: list[Any] = [*node.find_all((nodes.Name, nodes.NSRef))]
    ids = {*map(id, skipped)}
    return {use.name for use in uses if id(use) not in ids}


def _names_in_macros(names: set[str], macros: Mapping[str, nodes.Macro]) -> set[str]:
    """The variables that are named by the macros among `names`, or by those which they call."""
    found: set[str] = set()
    unread = dict(macros)
    while called := (names | found) & unread.keys():
        found.update(*(_names(unread.pop(name)) for name in called))
    return found


class _IndexNoter(NodeTransformer):
    def __init__(self, lists: Sequence[str]) -> None:
        self._lists = lists

    def generic_visit(self, node: nodes.Node, *arguments: Any, **named: Any) -> nodes.Node:
        match node := super().generic_visit(node):
            case nodes.Getitem(node=nodes.Name(name=name)) if name in self._lists:
                return nodes.Filter(node.node, "note item", [node.arg], [], None, None)
        return node
