"""What one run of a template may spend, and what its operations cost.

Memory is counted in characters. Most operations make little more than they are given, so they
are charged afterwards; the few that can make far more are estimated first.
"""

import re
import sys
from collections.abc import Callable, ItemsView, KeysView, Mapping, Sized, ValuesView
from contextvars import ContextVar
from time import monotonic, thread_time
from typing import Any, TypeVar

from lexel.errors import InputError

MAX_SECONDS = 3
MAX_VALUE = 16_000_000  # one string or list, and the prompt itself
MAX_HELD = 64_000_000  # all that is alive at once
MAX_INTEGER_BITS = 16_384

_ITEM = 16  # what a slot in a container weighs
_LARGE = 4096  # smaller values are not worth watching until they die
_CONTAINERS = (list, tuple, dict, set, ItemsView, KeysView, ValuesView)
_NUMBER = re.compile(r"\d+")

T = TypeVar("T")


class Budget:
    def __init__(self) -> None:
        self._spent = 0
        self._large: dict[int, tuple[object, int]] = {}  # by id, to be refunded when they die
        self._weights: dict[int, tuple[object, int]] = {}
        self._next_look = monotonic() + 0.05
        self._deadline: float | None = None

    def spend(self, size: int) -> None:
        """Count `size` characters, and stop the template if it has used too much memory or time."""
        self._spent += size
        if self._spent > MAX_HELD:
            self._refund_dead_values()
        if monotonic() > self._next_look:
            self._look_at_the_clock()

    def charge(self, value: T, *, is_part: bool = False) -> T:
        """Account for a value that the template has made, perhaps as a part of another."""
        if isinstance(value, (str, bytes)):
            size = weight = len(value)
        elif isinstance(value, _CONTAINERS):
            size = _ITEM * (len(value) + 1)
            weight = size if is_part else self.weight(value)
        else:
            size = weight = 0
        if weight >= _LARGE:
            allow(weight)
            if id(value) in self._large:
                size = 0
            elif size >= _LARGE:
                self._large[id(value)] = value, size
        self.spend(size)
        return value

    def weight(self, value: object) -> int:
        """About the length of `value` in print, where a shared part counts each time."""
        if isinstance(value, (str, bytes)):
            return len(value)
        if isinstance(value, range):
            return _ITEM * len(value)
        if not isinstance(value, _CONTAINERS):
            return value.bit_length() // 3 if isinstance(value, int) else 0
        if id(value) not in self._weights:
            items = [*value, *value.values()] if isinstance(value, dict) else value
            self._weights[id(value)] = value, _ITEM * len(items) + sum(map(self.weight, items))
        return self._weights[id(value)][1]

    def _refund_dead_values(self) -> None:
        # Without this, a template that builds its prompt in one variable would pay quadratically.
        self._weights.clear()
        for key, entry in list(self._large.items()):
            if sys.getrefcount(entry[0]) <= 2:
                self._spent -= self._large.pop(key)[1]
        if self._spent > MAX_HELD * 3 // 4:
            raise InputError("the chat template was stopped: it loops or allocates without end")

    def _look_at_the_clock(self) -> None:
        # Processor time, so that a busy machine fails no sound template.
        self._next_look = monotonic() + 0.05
        if self._deadline is None:
            self._deadline = thread_time() + MAX_SECONDS
        elif thread_time() > self._deadline:
            raise InputError(f"the chat template was stopped after running for {MAX_SECONDS} s")


BUDGET: ContextVar[Budget] = ContextVar("budget")


def allow(size: int) -> None:
    if size > MAX_VALUE:
        raise InputError(f"the chat template was stopped: it makes over {MAX_VALUE:,} characters")


def allow_operator(operator: str, left: Any, right: Any) -> None:
    if isinstance(left, int) and isinstance(right, int):
        bits = left.bit_length() + right.bit_length()
        if operator == "**" and abs(left) > 1:
            bits = left.bit_length() * right
        if bits > MAX_INTEGER_BITS:
            raise InputError("the chat template was stopped: it makes a huge number")
    elif operator == "*":
        count, repeated = (left, right) if isinstance(left, int) else (right, left)
        if isinstance(count, int):
            allow(count * BUDGET.get().weight(repeated))
    elif operator == "%" and isinstance(left, str | bytes):
        allow(_formatted(left, right))


# The functions below estimate the size of an operation's result; `ESTIMATES` says whose.


def _weight(*values: object) -> int:
    return sum(map(BUDGET.get().weight, values))


def _widest(*values: Any) -> int:
    """The most padding that any of `values` could stand for."""
    widths = [1]
    for value in values:
        if isinstance(value, int):
            widths.append(abs(value))
        elif isinstance(value, str | bytes):
            widths.append(len(value))
        elif isinstance(value, list | tuple | Mapping):
            widths.append(_widest(*(value.values() if isinstance(value, Mapping) else value)))
    return max(widths)


def _depth(value: object) -> int:
    items = value.values() if isinstance(value, dict) else value
    if not isinstance(items, _CONTAINERS):
        return 0
    return 1 + max(map(_depth, items), default=0)


def _padded(subject: Any, *arguments: Any) -> int:
    return _weight(subject) + _widest(*arguments)


def _padded_at(separators: str) -> Callable[..., int]:
    def estimate(subject: Any, *arguments: Any) -> int:
        text = str(subject)
        return len(text) + (1 + sum(map(text.count, separators))) * _widest(*arguments)

    return estimate


def _per_item(subject: Any, *arguments: Any) -> int:
    return len(subject) * _widest(*arguments) if isinstance(subject, Sized) else 0


def _listed(subject: Any, *_: Any) -> int:
    return _ITEM * len(subject) if isinstance(subject, Sized) else 0


def _grouped(subject: Any, *arguments: Any) -> int:
    return _listed(subject) + _ITEM * _widest(*arguments)


def _split(subject: Any, separator: Any = None, *_: Any) -> int:
    if separator and type(separator) is type(subject):
        return _ITEM * int(subject.count(separator)) + _searched(subject, separator)
    return 4 * _weight(subject)


def _searched(subject: Any, *arguments: Any) -> int:
    """Not a size: these take time in proportion to the product of two lengths."""
    if len(arguments) == 1 and type(arguments[0]) is str and len(arguments[0]) < 256:
        return 0
    return _weight(subject) * _weight(*arguments) // 256


def _replaced(subject: Any, old: Any, new: Any, *_: Any) -> int:
    if not isinstance(subject, bytes):
        subject, old, new = str(subject), str(old), str(new)
    return int(len(subject) + subject.count(old) * (len(new) - len(old)))


def _joined(subject: Any, *arguments: Any) -> int:
    if isinstance(subject, str | bytes) and arguments and isinstance(arguments[0], Sized):
        return _weight(*arguments) + len(subject) * len(arguments[0])
    return _weight(subject) + _per_item(subject, "", *map(str, arguments[:1]))


def _formatted(pattern: Any, *arguments: Any) -> int:
    text = str(pattern)
    widths = [int(number[:12]) for number in _NUMBER.findall(" ".join(_FIELD.findall(text)))]
    if _WIDTH_FROM_ARGUMENT.search(text):
        widths += [int(number[:12]) for number in _NUMBER.findall(str(arguments))]
    fields = text.count("%") + text.count("{")
    return len(text) + fields * (max(widths, default=0) + _weight(*arguments))


def _dumped(subject: Any, *arguments: Any) -> int:
    weight = _weight(subject)
    if not any(arguments) or weight > MAX_VALUE:
        return weight
    return weight + _count(subject) * _depth(subject) * _widest(*arguments)


def _count(value: object) -> int:
    items = value.values() if isinstance(value, dict) else value
    return 1 + sum(map(_count, items)) if isinstance(items, _CONTAINERS) else 1


_FIELD = re.compile(r"[%):][^a-zA-Z%{}]?[-+ #<>=^_,.\d]+|:.[<>=^][-+ #_,.\d]+")
_WIDTH_FROM_ARGUMENT = re.compile(r"[%).][-+ #\d]*\*|:[^{}]{0,20}\{")

# By the name of a filter, method or function; each takes the subject, then the arguments.
ESTIMATES: dict[str, Callable[..., int]] = {
    **dict.fromkeys(["center", "ljust", "rjust", "zfill", "to_bytes"], _padded),
    **dict.fromkeys(["format", "format_map", "strftime_now"], _formatted),
    **dict.fromkeys(["list", "sort", "groupby", "unique", "fromkeys"], _listed),
    **dict.fromkeys(["title", "wordcount", "striptags", "urlencode", "pprint"], _listed),
    **dict.fromkeys(["split", "rsplit", "splitlines"], _split),
    **dict.fromkeys(["strip", "lstrip", "rstrip", "trim"], _searched),
    **dict.fromkeys(["rfind", "rindex", "rpartition"], _searched),
    **dict.fromkeys(["translate", "wordwrap", "urlize"], _per_item),
    **dict.fromkeys(["batch", "slice"], _grouped),
    "expandtabs": _padded_at("\t"),
    "indent": _padded_at("\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"),
    "join": _joined,
    "replace": _replaced,
    "round": lambda _, *arguments: _widest(*arguments) * 1000,
    "sum": lambda items, *start: _searched(items, items) if any(map(_is_sequence, start)) else 0,
    "tojson": _dumped,
}


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple)
