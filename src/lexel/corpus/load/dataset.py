"""Reading a finished folder of shards."""

import logging
import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from lexel._support.arguments import whole_number
from lexel.corpus.load.mapping import IDS, MASK, MappedShards, within
from lexel.corpus.load.packing import Packed
from lexel.corpus.read.urls import without_password
from lexel.corpus.shards.manifest import MANIFEST, UNFINISHED, Manifest, read_manifest
from lexel.corpus.shards.shard_files import check_sizes
from lexel.errors import InputError, NotFoundError
from lexel.tokenizer import Tokenizer, as_tokenizer

_log = logging.getLogger(__name__)


def open_shards(
    folder: str | os.PathLike[str],
    *,
    tokenizer: Tokenizer | str | os.PathLike[str] | object | None = None,
) -> "Shards":
    """The documents that `shard` wrote. A `tokenizer` must be the one that they were made with."""
    if "://" in os.fspath(folder):
        cause = "shards are mapped into memory, so copy or mount the folder"
        raise InputError(cause, place=without_password(os.fspath(folder)))
    path = Path(os.path.expanduser(folder))
    if not (path / MANIFEST).is_file():
        if (path / UNFINISHED).exists():
            raise InputError(f"{path} is unfinished; repeat its lexel shard command to resume")
        raise NotFoundError(f"{path}: not a folder of shards (there is no {MANIFEST})")
    manifest = read_manifest(path / MANIFEST)
    if tokenizer is not None:
        given = as_tokenizer(tokenizer, path_as_name=True)
        if given.fingerprint != manifest.fingerprint:
            raise InputError(
                f"{path} was made with another tokenizer "
                f"(fingerprint {manifest.fingerprint}, not {given.fingerprint})"
            )
    for number in range(len(manifest.shards)):
        check_sizes(path, manifest, number)
    return Shards(path.absolute(), manifest)


class Shards(Sequence[NDArray[Any]]):
    """A sequence of documents, each a read-only view of a mapped file. `open_shards` makes one."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._files = MappedShards(folder, manifest)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shards, (self.folder, self.manifest)

    def __repr__(self) -> str:
        return f"<Shards: {len(self):,} documents, {self.manifest.tokens:,} tokens, {self.folder}>"

    def __len__(self) -> int:
        return self.manifest.documents

    @overload
    def __getitem__(self, index: int) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[NDArray[Any]]: ...
    def __getitem__(self, index: int | slice) -> NDArray[Any] | list[NDArray[Any]]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        return self._files.document(within(index, len(self), "document"), IDS)

    def mask(self, index: int) -> NDArray[np.uint8]:
        """1 for each token of conversation `index` that the assistant produced, else 0."""
        self._require_masks()
        return self._files.document(within(index, len(self), "document"), MASK)

    def windows(self, length: int, *, stride: int | None = None, masks: bool = False) -> "Windows":
        """All the tokens end to end, as windows of `length` that start `stride` apart."""
        stride = length if stride is None else stride
        if min(operator.index(length), operator.index(stride)) < 1:
            raise InputError(f"length and stride must be positive, not {length} and {stride}")
        if masks:
            self._require_masks()
        return Windows(self, length, stride, masks, self._files)

    def packed(self, length: int) -> Packed:
        """Whole documents, put together in rows of `length` tokens with little padding."""
        packed = Packed(self._files, whole_number("length", length, least=2))
        if packed.cut or packed.dropped:
            _log.warning("%r", packed)
        return packed

    def verify(self) -> None:
        """Read every byte, and raise an error that names the first file that is not as written."""
        for number in range(len(self.manifest.shards)):
            self._files.shard(number).verify(self.manifest.vocab_size)

    def _require_masks(self) -> None:
        if not self.manifest.settings.chat:
            raise InputError(f"{self.folder} has no masks; they are written with --chat")


@dataclass(frozen=True)
class Windows:
    """A data set for a torch `DataLoader`: int64 arrays, or with `masks` pairs of ids and mask."""

    shards: Shards
    length: int
    stride: int
    masks: bool
    _files: MappedShards = field(repr=False, compare=False)  # shared with `shards`

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_files"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        shards = state["shards"]
        vars(self).update(state, _files=MappedShards(shards.folder, shards.manifest))

    def __len__(self) -> int:
        return max(0, (self.shards.manifest.tokens - self.length) // self.stride + 1)

    def __getitem__(self, index: int) -> Any:
        start = within(index, len(self), "window") * self.stride
        ids = self._files.tokens(start, self.length, IDS)
        return (ids, self._files.tokens(start, self.length, MASK)) if self.masks else ids
