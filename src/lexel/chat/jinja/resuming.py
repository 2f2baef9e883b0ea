"""Resuming a template's loops over the messages where an earlier run has left a checkpoint.

A pass of a loop can read only its item, its neighbours, and the variables that its body names, and
can change only namespaces. If all that the first passes read is as it was, they would do just what
they did before. So they are skipped, and the namespaces are given the values that they had then.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from jinja2 import Environment, Undefined, pass_environment
from jinja2.runtime import Macro
from jinja2.utils import Namespace

from lexel.errors import LexelError

_SCALARS = (str, int, float, type(None), Undefined)

Snapshot = tuple[type, object]
Keys = tuple[str, ...] | None  # the attributes of a namespace that a loop can use; None for all
# A loop's number, the variables that it names with their `Keys`, and how many more it indexes.
Described = tuple[int, tuple[str, ...], tuple[Keys, ...], int]


class StaleCheckpointError(LexelError):
    """The passes that were to be skipped could now write something else."""


class _Progress(Protocol):
    written: int  # characters so far


@dataclass(frozen=True)
class Checkpoint:
    index: int  # of the first pass that is still run
    inputs: Sequence[Snapshot]  # the variables, as the loop starts
    lists: Sequence[list[Any]]  # as much as was read of its items, and of the lists that it indexes
    bounds: Sequence[object]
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
        self, items: Any, described: Described, given: Sequence[Any]
    ) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Each item that is not skipped, with what stands for `loop`.

        `given` has the variables that the loop names, then those that it only indexes, and then
        its *bounds*: the values that it only compares `loop.index0` with.
        """
        number, names, used, count = described
        named = dict(zip(names, given, strict=False))
        indexed, bounds = given[len(names) : len(names) + count], given[len(names) + count :]
        items = items if type(items) is list else list(items)
        lists = [items, *(value for value in indexed if type(value) is list)]
        values = [
            *zip(given, used, strict=False),
            *((v, None) for v in indexed if type(v) is not list),
        ]
        spaces = [(_attributes(v), keys) for v, keys in values if isinstance(v, Namespace)]
        inputs = [_snapshot(value, keys) for value, keys in values]
        offset, start = self._run.written, 0
        self._reach, self._is_settled = {id(one): 0 for one in lists}, True

        known = self.known.get(number)
        if known and _holds(known, inputs, lists, bounds) and known.offset in (None, offset):
            start = known.index
            self.offset = self.offset if known.offset is None else offset
            for one, read in zip(lists, known.lists, strict=True):
                self._reach[id(one)] = max(self._reach[id(one)], len(read))
            for (space, _), state in zip(spaces, known.namespaces, strict=True):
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
                states = [_only(space, keys) for space, keys in spaces]
                self._leave(number, Checkpoint(n, inputs, lists, _clamped(bounds, n), states, gap))
            loop: dict[str, Any] = {
                "index0": n,
                "index": n + 1,
                "first": n == 0,
                "last": n + 1 == len(items),
            }
            loop |= {f"bound{place}": bound for place, bound in enumerate(bounds, 1)}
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
        if self._is_settled and self._is_data(
            [inputs, checkpoint.bounds, checkpoint.namespaces, read]
        ):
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


def _only(attributes: dict[str, Any], keys: Keys) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if keys is None or key in keys}


def _clamped(bounds: Sequence[object], index: int) -> list[object]:
    """The passes before `index` cannot tell one bound from another if both lie beyond them."""
    return [min(bound, index) if type(bound) is int else bound for bound in bounds]


def _snapshot(value: object, keys: Keys) -> Snapshot:
    if isinstance(value, Namespace):
        return Namespace, {
            k: (type(v).__name__, v) for k, v in _only(_attributes(value), keys).items()
        }
    return type(value), value.name if isinstance(value, Macro) else value


def _holds(
    known: Checkpoint, inputs: list[Snapshot], lists: list[list[Any]], bounds: Sequence[object]
) -> bool:
    if _clamped(bounds, known.index) != known.bounds:
        return False
    if inputs != known.inputs or len(lists) != len(known.lists):
        return False
    return all(now[: len(read)] == read for now, read in zip(lists, known.lists, strict=True))


RESUMPTION: ContextVar[Resumption] = ContextVar("resumption")


def _passes(items: Any, described: Described, *given: Any) -> Iterator[Any]:
    return RESUMPTION.get().passes(items, described, given)


@pass_environment
def _item(environment: Environment, value: Any, index: Any) -> Any:
    RESUMPTION.get().note_index(value, index)
    return environment.getitem(value, index)


FILTERS = {"resume loop": _passes, "note item": _item}  # no template can spell these names
