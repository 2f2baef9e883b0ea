"""NumPy and torch values on their way to and from the kernel."""

import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lexel._support.extras import require
from lexel.errors import InputError

Ids: TypeAlias = NDArray[np.integer[Any]]


def id_dtype(dtype: DTypeLike, vocab_size: int) -> np.dtype[Any]:
    chosen: np.dtype[Any] = np.dtype(dtype)
    if chosen.kind not in "iu":
        raise InputError(f"ids are integers, so dtype cannot be {chosen}")
    if np.iinfo(chosen).max < vocab_size - 1:
        raise InputError(f"ids up to {vocab_size - 1} do not fit in {chosen}; use uint32")
    return chosen


def as_ids(memory: Any, dtype: DTypeLike) -> Ids:
    """The kernel writes two bytes an id for a `dtype` of that size, and four for any other."""
    dtype = np.dtype(dtype)
    written = np.frombuffer(memory, np.uint16 if dtype.itemsize == 2 else np.uint32)
    fits = dtype.itemsize == written.itemsize and dtype.isnative
    return written.view(dtype) if fits else written.astype(dtype)


def wide_ids(ids: Any) -> Ids:
    """An array or tensor of ids in the form that the kernel decodes."""
    array = np.asarray(ids.detach().cpu() if hasattr(ids, "detach") else ids)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"ids must be integers, not {array.dtype}")
    if array.ndim > 1:
        raise TypeError(f"ids must be one row, not of shape {array.shape}; try decode_batch")
    return np.ascontiguousarray(array, np.uint64 if array.dtype.kind == "u" else np.int64)


def pad(ids: Ids, offsets: Ids, length: int | None, left: bool, pad_id: int) -> tuple[Ids, Ids]:
    sizes = np.diff(offsets)
    longest = int(sizes.max(initial=0))
    length = longest if length is None else operator.index(length)
    if length < longest:
        raise InputError(
            f"the longest row has {longest} ids, more than length={length}; "
            "pass max_tokens to encode_batch to cut the rows"
        )
    filled = np.arange(length)[:: -1 if left else 1] < sizes[:, None]
    padded = np.full(filled.shape, operator.index(pad_id), np.int64)
    padded[filled] = ids
    return padded, filled.astype(np.int64)


def to_tensor(array: Ids, device: Any) -> Any:
    require("torch", "torch")
    import torch

    try:
        return torch.from_numpy(array).to(torch.device(device))
    except (AssertionError, RuntimeError) as error:  # torch asserts when it was built without CUDA
        raise InputError(f"cannot use the device {device!r}: {error}".splitlines()[0]) from error
