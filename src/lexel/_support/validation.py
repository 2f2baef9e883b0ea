"""Checking settings against their types. msgspec does the work; this words its errors."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from lexel.errors import DetailedError, FormatError

T = TypeVar("T")


def validated(
    value: object,
    kind: type[T],
    place: object = "",
    error: type[DetailedError] = FormatError,
    read_custom: Callable[[type, Any], Any] | None = None,
) -> T:
    """`value`, which is made of JSON's types, as a `kind`. A mistake is named by its key.

    `read_custom` makes the values whose type msgspec does not know.
    """
    try:
        return msgspec.convert(value, kind, dec_hook=read_custom)
    except UnicodeEncodeError:
        raise error("holds half of a surrogate pair", place=str(place)) from None
    except msgspec.ValidationError as mistake:
        cause, _, path = str(mistake).partition(" - at `$")
        key = path.removeprefix(".").removesuffix("`")
        where = ": ".join(filter(None, [str(place), key]))
        raise error(cause[:1].lower() + cause[1:200], place=where) from None
