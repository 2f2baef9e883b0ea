"""Jinja2's immutable sandbox, with every loop, call and operator put on a budget."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce, wraps
from types import BuiltinMethodType
from typing import Any

from jinja2 import nodes, pass_eval_context
from jinja2.runtime import Context, markup_join, str_join
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer
from markupsafe import escape

from lexel.chat.jinja.budget import BUDGET, ESTIMATES, allow, allow_bits, allow_operator

_DICT_ATTRIBUTES = frozenset(dir(dict))
_HARMLESS_TEXT_METHODS = {name for name in dir(str) if not name.startswith(("_", "format"))}
_JINJA_KEYWORDS = ("_loop_vars", "_block_vars")
_FREE_FILTERS = {"length", "count", "default", "d", "first", "last"}  # they make nothing


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["-", "*", "**", "%"])

    def __init__(self, filters: dict[str, Callable[..., Any]], **options: Any) -> None:
        super().__init__(finalize=_printed, **options)
        del self.globals["lipsum"]  # random text, of any length
        self.filters = {
            name: function if name in _FREE_FILTERS else _metered(name, function)
            for name, function in {**self.filters, **filters}.items()
        }
        # `_Meter` inserts these filters. No template can spell a name with a space.
        self.filters |= {"pay step": _step, "pay value": _made, "pay slice": _sliced}
        self.filters |= {"pay sum": _added, "pay concat": _concatenated}

    def metered(self, tree: nodes.Template) -> nodes.Template:
        _Meter().visit(tree)
        tree.set_environment(self)
        return tree

    @staticmethod
    def concat(pieces: Iterable[str]) -> str:
        pieces = list(pieces)
        allow(sum(map(len, pieces)))
        return BUDGET.get().charge("".join(pieces))

    def getattr(self, obj: Any, attribute: str) -> Any:
        # `message.role` is most of what a template does; Jinja gets there by way of an exception.
        if isinstance(obj, dict) and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if type(obj) is str and attribute in _HARMLESS_TEXT_METHODS:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "-" and type(left) is not int:
            left, right = _unrolled((left, right))
        allow_operator(operator, left, right)
        return _made(self.binop_table[operator](left, right))

    def call(self, context: Context, function: Any, /, *arguments: Any, **named: Any) -> Any:
        method = getattr(function, "__wrapped__", function)  # the sandbox wraps `str.format`
        name = getattr(method, "__name__", None)
        given = {key: named[key] for key in named if key not in _JINJA_KEYWORDS}
        if isinstance(name, str) and (estimate := ESTIMATES.get(name)):
            arguments = _unrolled(arguments)
            owner = getattr(method, "__self__", None)
            subject = [owner] if isinstance(owner, (str, bytes, int)) else []
            allow(estimate(*subject, *arguments, *_in_order(given)))
        if type(function) is BuiltinMethodType:
            return _made(function(*arguments, **given))
        return _made(super().call(context, function, *arguments, **named))


def _unrolled(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """`values`, with lists for iterators, whose size cannot be told."""
    if all(type(value) is str for value in values):
        return values
    return tuple(_made(list(value)) if isinstance(value, Iterator) else value for value in values)


def _in_order(named: dict[str, Any]) -> list[Any]:
    """Named arguments, in the places where the estimates expect them."""
    order = sorted(named, key=lambda key: (key not in ("old", "sep"), key != "new"))
    return [named[key] for key in order]


def _metered(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    estimate = ESTIMATES.get(name)
    skipped = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def metered(*arguments: Any, **named: Any) -> Any:
        budget = BUDGET.get()  # fails while compiling, so that Jinja folds no call into a constant
        if estimate:
            arguments = _unrolled(arguments)
            allow(estimate(*arguments[skipped:], *_in_order(named)))
        return budget.charge(function(*arguments, **named))

    return metered


def _step(value: Any, size: int = 0) -> Any:
    BUDGET.get().spend(size)
    return value


def _made(value: Any) -> Any:
    return BUDGET.get().charge(value)


def _sliced(value: Any) -> Any:
    """A slice weighs no more than its whole, so a slice of the messages need not be walked."""
    return BUDGET.get().charge(value, is_part=True)


def _added(operands: tuple[Any, ...]) -> Any:
    """`a + b + c`, in one step for texts."""
    size = 0
    for operand in operands:
        if type(operand) is not str:
            return reduce(lambda left, right: _made(left + right), operands)
        size += len(operand)
    allow(size)
    return BUDGET.get().charge("".join(operands))


@pass_eval_context
def _concatenated(context: nodes.EvalContext, operands: tuple[Any, ...]) -> Any:
    allow(sum(map(BUDGET.get().weight, operands)))
    return _made(markup_join(operands) if context.autoescape else str_join(operands))


@pass_eval_context
def _printed(context: nodes.EvalContext, value: Any) -> Any:
    if context.autoescape:
        return _made(escape(value))
    return value if type(value) is str else _made(str(value))


def _paying(kind: str, node: nodes.Expr, *arguments: int) -> nodes.Filter:
    constants = [nodes.Const(argument) for argument in arguments]
    return nodes.Filter(node, f"pay {kind}", constants, [], None, None, lineno=node.lineno)


class _Meter(NodeTransformer):
    """Adds charges where Jinja compiles straight to Python and asks the sandbox nothing."""

    def generic_visit(self, node: nodes.Node, *arguments: Any, **named: Any) -> nodes.Node:
        node = super().generic_visit(node)
        match node:
            case nodes.For():
                # Inside a macro, each thing written takes a slot in a list.
                slots = sum(len(output.nodes) for output in node.find_all(nodes.Output))
                step = _paying("step", nodes.Const(None, lineno=node.lineno), 2 * slots)
                node.body.insert(0, nodes.ExprStmt(step, lineno=node.lineno))
            case nodes.Add(left=nodes.Filter(name="pay sum", node=nodes.Tuple() as operands)):
                operands.items.append(node.right)
                return node.left
            case nodes.Add():
                operands = nodes.Tuple([node.left, node.right], "load", lineno=node.lineno)
                return _paying("sum", operands)
            case nodes.Concat():
                return _paying("concat", nodes.Tuple(node.nodes, "load", lineno=node.lineno))
            case (
                nodes.List()
                | nodes.Dict()
                | nodes.Tuple(ctx="load")
                | nodes.Name(name="varargs" | "kwargs", ctx="load")
            ):
                return _paying("value", node)
            case nodes.Getitem(arg=nodes.Slice()):
                return _paying("slice", node)
            case nodes.Compare() if not all(isinstance(o.expr, nodes.Const) for o in node.ops):
                return _paying("step", node)  # the watchdog can stop only at a call or a loop
            case nodes.Const(value=int(number)):
                allow_bits(number.bit_length())
        return node
