"""What one run of a template may spend, and what its operations cost.

Memory is counted in characters. Most operations make little more than they are given, so they
are charged afterwards; the few that can make far more are estimated first. So are the few that
can spend long in one call into C, where `watchdog.py` cannot stop them.
"""

import re
import sys
from collections.abc import Callable, ItemsView, KeysView, Mapping, Sized, ValuesView
from contextvars import ContextVar
from typing import Any, TypeVar

from lexel.errors import InputError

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

    def spend(self, size: int) -> None:
        """Count `size` characters, and stop the template if it has used too much memory."""
        self._spent += size
        if self._spent > MAX_HELD:
            self._refund_dead_values()

    def charge(self, value: T, *, is_part: bool = False) -> T:
        """Account for a value that the template has made, perhaps as a part of another."""
        if isinstance(value, (str, bytes)):
            size = weight = len(value)
        elif isinstance(value, _CONTAINERS):
            size = _ITEM * (len(value) + 1)
            weight = size if is_part else self.weight(value)
        else:
            size = weight = 0
            if isinstance(value, int):
                allow_bits(value.bit_length())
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
            return (_ITEM + self.weight(value.start) + self.weight(value.stop)) * len(value)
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


BUDGET: ContextVar[Budget] = ContextVar("budget")


def allow(size: int) -> None:
    if size > MAX_VALUE:
        raise InputError(f"the chat template was stopped: it makes over {MAX_VALUE:,} characters")


def allow_bits(bits: int) -> None:
    if bits > MAX_INTEGER_BITS:
        raise InputError("the chat template was stopped: it makes a huge number")


def allow_operator(operator: str, left: Any, right: Any) -> None:
    if isinstance(left, int) and isinstance(right, int):
        bits = left.bit_length() + right.bit_length()
        if operator == "**" and abs(left) > 1:
            bits = left.bit_length() * right
        allow_bits(bits)
    elif operator == "-":
        allow(_hashed(left, right))  # the keys of a dict are a set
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
    if separator and isinstance(separator, str if isinstance(subject, str) else bytes):
        return _ITEM * int(subject.count(separator)) + _searched(subject, separator)
    return 4 * _weight(subject)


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
    allow(_listed(text))  # or the regexes below would take seconds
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


# These are not sizes. They pass `MAX_VALUE` where one call into C could take about a second.


def _searched(subject: Any, *arguments: Any) -> int:
    """The time is the product of two lengths."""
    if len(arguments) == 1 and type(arguments[0]) is str and len(arguments[0]) < 64:
        return 0
    return _weight(subject) * _weight(*arguments) // 64


def _hashed(*values: Any) -> int:
    """Keys that are not text can all have one hash, and then each is compared with every other."""
    keys = sum(type(key) is not str for one in values if isinstance(one, _KEYED) for key in one)
    return keys * (keys + _weight(*values) // 256) if keys > 100 else 0


def _linked(subject: Any, *arguments: Any) -> int:
    """The regexes that find links try each start in a word against each end."""
    longest = max(map(len, str(subject).split()), default=0)
    return max(4 * longest**2, _per_item(subject, *arguments))


_KEYED = (*_CONTAINERS, range)
_FIELD = re.compile(r"[%):][^a-zA-Z%{}]?[-+ #<>=^_,.\d]+|:.[<>=^][-+ #_,.\d]+")
_WIDTH_FROM_ARGUMENT = re.compile(r"[%).][-+ #\d]*\*|:[^{}]{0,20}\{")

# By the name of a filter, method or function; each takes the subject, then the arguments.
ESTIMATES: dict[str, Callable[..., int]] = {
    **dict.fromkeys(["center", "ljust", "rjust", "zfill", "to_bytes"], _padded),
    **dict.fromkeys(["format", "format_map", "strftime_now"], _formatted),
    **dict.fromkeys(["list", "sort", "groupby", "unique"], _listed),
    **dict.fromkeys(["title", "wordcount", "striptags", "urlencode", "pprint"], _listed),
    **dict.fromkeys(["split", "rsplit", "splitlines"], _split),
    **dict.fromkeys(["strip", "lstrip", "rstrip", "trim"], _searched),
    **dict.fromkeys(["rfind", "rindex", "rpartition"], _searched),
    **dict.fromkeys(["dict", "_Namespace", "isdisjoint", "issubset", "issuperset"], _hashed),
    **dict.fromkeys(["union", "intersection", "difference", "symmetric_difference"], _hashed),
    **dict.fromkeys(["batch", "slice"], _grouped),
    "encode": lambda text, _="", *errors: _listed(text) if errors else 0,
    "expandtabs": _padded_at("\t"),
    "fromkeys": lambda keys, *_: max(_listed(keys), _hashed(keys)),
    "indent": _padded_at("\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"),
    "join": _joined,
    "replace": _replaced,
    "round": lambda _, *arguments: _widest(*arguments) * 1000,
    "sum": lambda items, *start: _searched(items, items) if any(map(_is_sequence, start)) else 0,
    "tojson": _dumped,
    "translate": _per_item,
    "urlize": _linked,
    "wordwrap": lambda text, *options: max(_listed(text), _per_item(text, *options)),
}


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple)
