"""A caller's arguments, checked and in the forms that the kernel takes."""

from __future__ import annotations

import os
import sys

from lexel._kernel import INSTRUCTION_SETS, NO_LIMIT
from lexel.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, TypeAlias

    # Arrow's offsets and data, and whether the offsets have 64 bits.
    Column: TypeAlias = tuple[Any, Any, bool]

MAX_CACHE_BYTES = 16 << 30

_ARROW_OFFSET_BYTES = {"string": 4, "binary": 4, "large_string": 8, "large_binary": 8}


def instruction_set() -> str:
    name = os.environ.get("LEXEL_ISA", "").lower() or INSTRUCTION_SETS[0]
    if name not in INSTRUCTION_SETS:
        choices = ", ".join(INSTRUCTION_SETS)
        raise InputError(f"LEXEL_ISA is {name!r}, but this processor has only: {choices}")
    return name


def integer(name: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    return int(value.__index__())


def whole_number(name: str, value: int, least: int = 0) -> int:
    if (number := integer(name, value)) < least:
        raise InputError(f"{name} must be {least} or more, not {number}")
    return min(number, NO_LIMIT)


def cache_size(n_bytes: int) -> int:
    if (size := whole_number("the cache's size", n_bytes)) > MAX_CACHE_BYTES:
        raise InputError(f"the cache's size is limited to {MAX_CACHE_BYTES:,} bytes")
    return size


def options(
    add_special_tokens: bool, plain: bool, max_tokens: int | None, threads: int | None
) -> tuple[bool, bool, int, int]:
    return (
        bool(add_special_tokens),
        bool(plain),
        NO_LIMIT if max_tokens is None else whole_number("max_tokens", max_tokens),
        0 if threads is None else whole_number("threads", threads, least=1),
    )


def id_type(dtype: Any, vocab_size: int) -> tuple[Any, int]:
    """The dtype to give, and the bytes that the kernel writes for each id."""
    if dtype is None:
        return ("uint16", 2) if vocab_size <= 1 << 16 else ("uint32", 4)
    from lexel._support.arrays import id_dtype

    chosen = id_dtype(dtype, vocab_size)
    return chosen, 2 if chosen.itemsize == 2 else 4


def id_row(ids: Any) -> Any:
    if isinstance(ids, (list, tuple)):
        return ids
    if hasattr(ids, "__array__"):
        from lexel._support.arrays import wide_ids

        return wide_ids(ids)
    if isinstance(ids, (str, bytes)) or not hasattr(ids, "__iter__"):
        raise TypeError(f"ids must be a sequence of integers, not {type(ids).__name__}")
    return list(ids)


def kind_of(value: object) -> str:
    """What an error message calls a JSON value."""
    kinds = {str: "text", list: "a list", tuple: "a list", dict: "an object", type(None): "null"}
    kinds |= {bool: "true or false", int: "a number", float: "a number"}
    return kinds.get(type(value), "another type")


def one_text(text: object) -> None:
    if not isinstance(text, (str, bytes)):
        raise TypeError(f"text must be str or bytes, not {type(text).__name__}")


def text_rows(texts: Iterable[str | bytes]) -> tuple[tuple[str | bytes, ...], list[Column]]:
    """Python's texts, or Arrow's buffers without a copy."""
    if isinstance(texts, (str, bytes)):
        raise TypeError("a batch is an iterable of texts; for one text, use encode")
    arrow = sys.modules.get("pyarrow")
    if arrow is None or not isinstance(texts, (arrow.Array, arrow.ChunkedArray)):
        return tuple(texts), []
    array: Any = texts
    if array.null_count:
        raise InputError(f"text {array.is_null().to_pylist().index(True)} of the batch is null")
    if str(array.type) not in _ARROW_OFFSET_BYTES:  # views and dictionaries, or not text at all
        return tuple(array.to_pylist()), []
    return (), [_column(chunk) for chunk in getattr(array, "chunks", [array]) if len(chunk)]


def _column(chunk: Any) -> Column:
    width = _ARROW_OFFSET_BYTES[str(chunk.type)]
    _, offsets, data = chunk.buffers()
    return offsets.slice(chunk.offset * width, (len(chunk) + 1) * width), data or b"", width == 8
