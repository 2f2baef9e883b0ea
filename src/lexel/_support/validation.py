"""Checking settings against their types. msgspec does the work; this words its errors."""

from typing import TypeVar

import msgspec

from lexel.errors import DetailedError, FormatError

T = TypeVar("T")


def validated(
    value: object, kind: type[T], place: object = "", error: type[DetailedError] = FormatError
) -> T:
    """`value`, which is made of JSON's types, as a `kind`. A mistake is named by its key."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as mistake:
        cause, _, path = str(mistake).partition(" - at `$")
        key = path.removeprefix(".").removesuffix("`")
        where = ": ".join(filter(None, [str(place), key]))
        raise error(cause[:1].lower() + cause[1:200], place=where) from None
