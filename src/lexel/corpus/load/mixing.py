"""`mix`: one endless, shuffled stream of windows from several folders, dealt out to the ranks.

Any place in the stream is worked out from its number alone, so nothing grows with the corpus and
nothing needs saving to resume. The stream is made of blocks. Each has its exact share of every
folder, in a random order. A folder's turns go through its windows in a random order, which is new
for each epoch.
"""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import groupby
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from lexel._support.arguments import integer, whole_number
from lexel.corpus.load.mapping import within
from lexel.corpus.load.shuffling import Words, hashed, permuted
from lexel.corpus.load.window_reader import WindowReader
from lexel.errors import InputError

Window = NDArray[np.int64]

_BLOCK = 1024  # windows. A seed's stream depends on it, so it must never change.
_END = 1 << 62  # of the stream, so that its numbers fit in 64 bits
_PLANNED = 2048  # windows of one rank are placed at a time
_READ_TOKENS = 1 << 19  # at a time, by an iterator


def mix(
    folders: Mapping[Any, float],
    length: int,
    *,
    seed: int = 0,
    rank: int = 0,
    world_size: int = 1,
    start: int = 0,
) -> "Mix":
    """Shuffled int64 windows of `length` for one rank, from its `start`-th, without end.

    `folders` maps each folder of shards to its weight, which is its share of the windows.
    """
    if not isinstance(folders, Mapping):
        raise TypeError(
            f"folders maps each folder to its weight, and is no {type(folders).__name__}"
        )
    length, world_size = (
        whole_number("length", length, 1),
        whole_number("world_size", world_size, 1),
    )
    if whole_number("rank", rank) >= world_size:
        raise InputError(f"rank must be below world_size, {world_size}, and is {rank}")
    if whole_number("start", start) >= _END // world_size:
        raise InputError(f"start must be below {_END // world_size:,}")
    opened = [
        (WindowReader(name, length), exact)
        for name, weight in folders.items()
        if (exact := _exact(name, weight))
    ]
    if not opened:
        raise InputError("nothing to mix: give at least one folder a weight above 0")
    _check_alike([folder for folder, _ in opened])
    places = range(int(start) * world_size + int(rank), _END, world_size)
    return Mix(opened, length, integer("seed", seed), places)


class Mix:
    """What `mix` gives. Iterate over it, or give it to a torch `DataLoader` that does not shuffle.

    A loader takes the windows by their numbers, so its batches are the same for any number of
    workers.
    """

    def __init__(
        self,
        folders: Sequence[tuple[WindowReader, Fraction]],
        length: int,
        seed: int,
        places: range,
    ) -> None:
        self._folders, self._length, self._places = [one for one, _ in folders], length, places
        scale = math.lcm(*(weight.denominator for _, weight in folders))
        self._weights = [int(weight * scale) for _, weight in folders]
        # One for each folder, and a last for the blocks.
        names = (f"{seed} {number}".encode() for number in range(len(folders) + 1))
        self._keys = np.array(list(map(xxh3_64_intdigest, names)), np.uint64)
        self._planned: tuple[int, list[tuple[int, int]]] = (-1, [])

    def __repr__(self) -> str:
        total = sum(self._weights)
        shares = zip(self._folders, self._weights, strict=True)
        listed = "; ".join(
            f"{w / total:.1%} of {f.path}, {f.windows:,} an epoch" for f, w in shares
        )
        return f"<Mix of windows of {self._length:,} tokens: {listed}>"

    def __len__(self) -> int:
        """More than any run will use. A `DataLoader` needs a length."""
        return len(self._places)

    def __getitem__(self, index: int) -> Window:
        return self.__getitems__([index])[0]

    def __getitems__(self, indexes: Sequence[int]) -> list[Window]:
        """Several at once, as a `DataLoader` asks for them."""
        checked = [within(index, len(self), "window") for index in indexes]
        return list(self._windows(checked, max(1, len(checked))))

    def __iter__(self) -> Iterator[Window]:
        """In a `DataLoader`'s worker, as under an `IterableDataset`, only that worker's share."""
        indexes, torch_data = range(len(self)), sys.modules.get("torch.utils.data")
        if torch_data and (worker := torch_data.get_worker_info()):
            indexes = indexes[worker.id :: worker.num_workers]
        return self._windows(indexes, max(1, min(_PLANNED, _READ_TOKENS // self._length)))

    def _windows(self, indexes: Sequence[int], at_once: int) -> Iterator[Window]:
        # One buffer is used again and again, as fresh pages would cost more than the reading.
        rows = [row.data for row in np.empty((at_once, 4 * self._length), np.uint8)]
        for first in range(0, len(indexes), at_once):
            wanted = list(map(self._source_of, indexes[first : first + at_once]))
            in_order = sorted((*source, row) for row, source in enumerate(wanted))
            for number, some in groupby(in_order, itemgetter(0)):
                self._folders[number].read((window, rows[row]) for _, window, row in some)
            for (number, _), row in zip(wanted, rows, strict=False):
                yield np.frombuffer(row, self._folders[number].dtype, self._length).astype(np.int64)

    def _source_of(self, index: int) -> tuple[int, int]:
        """The number of a folder, and of a window in it."""
        part, offset = divmod(index, _PLANNED)
        if (planned := self._planned)[0] != part:
            places = self._places[part * _PLANNED : (part + 1) * _PLANNED]
            planned = self._planned = part, self._plan(places)
        return planned[1][offset]

    def _plan(self, places: range) -> list[tuple[int, int]]:
        dealt = []
        for block, some in groupby(places, lambda place: place // _BLOCK):
            dealt.append(self._block(block)[:, [place % _BLOCK for place in some]])
        numbers, turns = np.hstack(dealt)
        for number in np.unique(numbers).tolist():
            chosen, size = numbers == number, self._folders[number].windows
            epochs, ranks = np.divmod(turns[chosen], np.uint64(size))
            turns[chosen] = permuted(ranks, size, hashed(epochs) ^ self._keys[number])
        return list(zip(numbers.tolist(), turns.tolist(), strict=True))

    def _block(self, block: int) -> Words:
        """Two rows: the folder at each place, and how many turns that has had before."""
        before, after = (self._turns_before(end * _BLOCK) for end in (block, block + 1))
        counts = after - before
        places = np.arange(block * _BLOCK, (block + 1) * _BLOCK, dtype=np.uint64)
        numbers = np.repeat(np.arange(len(counts), dtype=np.uint16), counts)
        numbers = numbers[np.argsort(hashed(places ^ self._keys[-1]))]
        turns = np.empty(_BLOCK, np.int64)
        firsts = np.repeat(before - (np.cumsum(counts) - counts), counts)
        turns[np.argsort(numbers, kind="stable")] = firsts + np.arange(_BLOCK)
        return np.array([numbers, turns], np.uint64)

    def _turns_before(self, place: int) -> NDArray[np.int64]:
        """Each folder takes its share of what the earlier ones left, so no count ever falls."""
        counts, total = [], sum(self._weights)
        for weight in self._weights:
            counts.append(place * weight // total)
            place, total = place - counts[-1], total - weight
        return np.array(counts, np.int64)


def _exact(name: object, weight: float) -> Fraction:
    """The weight as it was written, so that 0.1 and 0.3 mix as 1 and 3 do."""
    if not isinstance(weight, Real):
        raise TypeError(f"the weight of {name} must be a number, not {type(weight).__name__}")
    if not 0 <= weight < math.inf:
        raise InputError(f"the weight of {name} must be finite, and 0 or more, not {weight}")
    return Fraction(repr(float(weight)))


def _check_alike(folders: Sequence[WindowReader]) -> None:
    seen = set()
    for folder in folders:
        if folder.fingerprint != folders[0].fingerprint:
            raise InputError(
                f"{folders[0].path} and {folder.path} were made with different tokenizers"
            )
        if (real := folder.path.resolve()) in seen:
            raise InputError(f"{folder.path} is named twice; give it one weight")
        seen.add(real)
