"""Rewriting a template's outermost loops so that each says what it reads, for `resuming.py`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

_LOOP = "lexel_loop_"  # stands for `loop`, which Jinja would count from the first pass that it runs
_NEARBY = {"index", "index0", "first", "last", "previtem", "nextitem"}  # blind to the loop's length
_ASSIGNMENTS = (nodes.Assign, nodes.AssignBlock)


def make_resumable(tree: nodes.Template) -> None:
    """Rewrite each outermost loop whose inputs can be told."""
    macros = {macro.name: macro for macro in tree.find_all(nodes.Macro)}
    if len(macros) < len([*tree.find_all(nodes.Macro)]) or tree.find(nodes.Block):
        return
    for number, loop in enumerate(_outermost_loops(tree.body)):
        named = _names(nodes.Scope(loop.body))
        hidden = _assigned_only_after(loop, tree) & (named | _names_in_macros(named, macros))
        if _looks_only_nearby(loop) and not hidden:
            _rewrite(loop, number, macros)


def _rewrite(loop: nodes.For, number: int, macros: Mapping[str, nodes.Macro]) -> None:
    body = nodes.Scope(loop.body)
    everything = nodes.Scope([body, *macros.values()])
    for _, use in _uses_of_loop(body):
        use.name = _LOOP
    bounds = []
    for comparison in body.find_all(nodes.Compare):
        match comparison:
            case nodes.Compare(
                expr=nodes.Getattr(node=nodes.Name(name=name), attr="index0"), ops=[operand]
            ) if (
                name == _LOOP
                and "in" not in operand.op
                and _is_fixed(operand.expr, loop, everything)
            ):
                bounds.append(operand.expr)
                operand.expr = nodes.Getattr(
                    nodes.Name(_LOOP, "load"), f"bound{len(bounds)}", "load"
                )

    own = _names(nodes.Scope([loop.target])) | {"loop", _LOOP}
    wholly = _names(body, [one.node for one in body.find_all(nodes.Getitem) if _is_index(one)])
    names = sorted((wholly - own) | (_names_in_macros(wholly, macros) - {"loop"}))
    lists = sorted(_names(body) - own - {*names})  # of which only single items are read
    # Of a namespace that is never passed on, only the attributes that are named can be used.
    dotted: list[Any] = [*everything.find_all((nodes.Getattr, nodes.NSRef))]
    passed_on = _names(everything, [getattr(one, "node", one) for one in dotted])
    attributes = tuple(sorted({one.attr for one in dotted}))
    used = tuple(None if name in passed_on else attributes for name in names)

    _IndexNoter(lists).visit(body)
    loop.body = body.body
    loop.target = nodes.Tuple([loop.target, nodes.Name(_LOOP, "store")], "store")
    given = [*(nodes.Name(name, "load") for name in [*names, *lists]), *bounds]
    described = nodes.Const((number, tuple(names), used, len(lists)))
    loop.iter = nodes.Filter(loop.iter, "resume loop", [described, *given], [], None, None)
    loop.set_lineno(loop.lineno)


def _is_fixed(value: nodes.Node, loop: nodes.For, code: nodes.Node) -> bool:
    """Whether `value` is like `ns.last` or `messages | length - 1`, and is left alone."""
    match value:
        case nodes.Sub(left=inner, right=nodes.Const()) | nodes.Filter(name="length", node=inner):
            return inner is not None and _is_fixed(inner, loop, code)
        case nodes.Getattr(node=nodes.Name() as inner, attr=attribute):
            is_set = any(one.attr == attribute for one in code.find_all(nodes.NSRef))
            return not is_set and _is_fixed(inner, loop, code)
        case nodes.Name(name=name):
            uses = nodes.Scope([loop.target, *loop.body]).find_all(nodes.Name)
            is_set = any(one.name == name and one.ctx != "load" for one in uses)
            return not is_set and name not in ("loop", _LOOP)
    return False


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
