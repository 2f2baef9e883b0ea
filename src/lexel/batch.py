"""The ids of many texts, in one flat array. NumPy is imported only when an array is asked for."""

from __future__ import annotations

from lexel._support.lazy import lazy
from lexel.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, Literal

    from lexel._support.arrays import Ids
    from lexel.runtime import Runtime


class Batch:
    """Made by `encode_batch`. Row `i` is `ids[row_offsets[i]:row_offsets[i + 1]]`."""

    def __init__(self, _ids: Any, _offsets: Any, _dtype: Any, _pad: Runtime | int | None) -> None:
        self._ids, self._dtype, self._pad = _ids, _dtype, _pad
        self._edges = memoryview(_offsets).cast("B").cast("q")

    @lazy
    def ids(self) -> Ids:
        """The ids of all rows, end to end."""
        from lexel._support.arrays import as_ids

        return as_ids(self._ids, self._dtype)

    @lazy
    def row_offsets(self) -> Ids:
        """Where each row starts in `ids`, and then where the last one ends."""
        import numpy as np

        return np.frombuffer(self._edges, np.int64)

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __getitem__(self, index: int) -> Ids:
        if not hasattr(index, "__index__"):
            raise TypeError(f"a batch's index is an integer, not {type(index).__name__}")
        if not -len(self) <= index < len(self):
            raise IndexError(f"no row {index} in a batch of {len(self)}")
        row = int(index) % len(self)
        return self.ids[self._edges[row] : self._edges[row + 1]]

    def __iter__(self) -> Iterator[Ids]:
        ids, edges = self.ids, self._edges
        return (ids[start:end] for start, end in zip(edges, edges[1:], strict=False))  # noqa: RUF007

    def __repr__(self) -> str:
        return f"<lexel.Batch of {len(self):,} rows, {self._edges[-1]:,} ids>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (bytearray(self._ids), bytearray(self._edges), self._dtype, self._pad_id())

    def tolist(self) -> list[list[int]]:
        """A list of ids for each row."""
        return [row.tolist() for row in self]

    def padded(
        self,
        *,
        length: int | None = None,
        side: Literal["left", "right"] = "right",
        pad_id: int | None = None,
        device: Any = None,
    ) -> tuple[Any, Any]:
        """The int64 ids and attention mask: NumPy arrays, or torch tensors on `device`."""
        from lexel._support.arrays import pad, to_tensor

        if side not in ("left", "right"):
            raise InputError(f'side is "left" or "right", not {side!r}')
        if (pad_id := self._pad_id() if pad_id is None else pad_id) is None:
            raise InputError("this tokenizer has no pad token; pass pad_id, such as its eos_id")
        ids, mask = pad(self.ids, self.row_offsets, length, side == "left", pad_id)
        return (ids, mask) if device is None else (to_tensor(ids, device), to_tensor(mask, device))

    def _pad_id(self) -> int | None:
        """The settings are read only when it is needed. A pickle holds the id itself."""
        pad = self._pad
        return pad if isinstance(pad, int | None) else pad.settings.named_ids.get("pad")
