"""Rows of whole documents, as a trainer takes them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexel._support.extras import require
from lexel.chat.shapes import UNSCORED
from lexel.corpus.load.bin_packing import rows_of
from lexel.corpus.load.mapping import IDS, MASK, MappedShards, within
from lexel.corpus.load.shuffling import hashed
from lexel.errors import InputError

Numbers = NDArray[np.int64]


class Packed:
    """What `Shards.packed` gives: a data set of `input_ids`, `labels` and `position_ids`.

    A conversation that is too long is cut after its last whole answer that fits, and one with no
    answer is dropped. A text that is too long goes on in other rows.
    """

    cut: int  # documents
    dropped: int
    lost_tokens: int  # of those cut and dropped
    fill: float  # the share of all places that is not padding

    def __init__(self, files: MappedShards, length: int) -> None:
        self._files, self._length = files, length
        self._has_masks = bool(files.manifest.settings.chat)
        shards = [files.shard(number) for number in range(len(files.manifest.shards))]
        lengths = np.concatenate([[0], *(some for one in shards for some in one.lengths())])[1:]
        kept = self._answered(lengths) if self._has_masks else lengths
        if not kept.any():
            what = "conversation has a whole answer in its first" if self._has_masks else "text has"
            raise InputError(f"nothing to pack in {files.folder}: no {what} {length:,} tokens")
        self.cut = int(np.count_nonzero((lengths > length) & (kept > 0)))
        self.dropped = int(np.count_nonzero(kept == 0))
        self.lost_tokens = int(lengths.sum() - kept.sum())

        counts = -(-kept // length)  # how many pieces each document makes
        documents = np.repeat(np.arange(len(kept)), counts)
        starts = (np.arange(len(documents)) - np.repeat(counts.cumsum() - counts, counts)) * length
        sizes = np.minimum(kept[documents] - starts, length)
        rows = rows_of(sizes, length)
        # The rows come out with the longest documents first, which no trainer should see.
        rows = np.argsort(hashed(np.arange(rows.max() + 1, dtype=np.uint64)))[rows]
        self._pieces = np.column_stack([documents, starts, sizes])[np.argsort(rows, kind="stable")]
        self._firsts = np.concatenate([[0], np.bincount(rows).cumsum()])
        self.fill = int(kept.sum()) / (len(self) * length)

    def __repr__(self) -> str:
        return (
            f"<Packed: {len(self):,} rows of {self._length:,} tokens, {self.fill:.1%} full; of "
            f"{self._files.manifest.documents:,} documents, {self.cut:,} cut and "
            f"{self.dropped:,} dropped, which lost {self.lost_tokens:,} tokens>"
        )

    def __len__(self) -> int:
        return len(self._firsts) - 1

    def __getitem__(self, index: int) -> dict[str, Numbers]:
        """The padding has id 0 and no labels, and counts its positions as one more document."""
        ids, labels, sizes = self._row(within(index, len(self), "row"))
        padding = self._length - len(ids)
        return {
            "input_ids": np.concatenate([ids, np.zeros(padding, np.int64)]),
            "labels": np.concatenate([labels, np.full(padding, UNSCORED, np.int64)]),
            "position_ids": np.concatenate(
                [np.arange(n, dtype=np.int64) for n in (*sizes, padding)]
            ),
        }

    def to_dataset(self) -> Any:
        """The rows as a `datasets.Dataset` for TRL, which takes `seq_lengths` for the positions."""
        require("adapt", "datasets")
        from datasets import Dataset

        return Dataset.from_generator(self._unpadded_rows)

    def _unpadded_rows(self) -> Iterator[dict[str, Any]]:
        for ids, labels, sizes in map(self._row, range(len(self))):
            yield {"input_ids": ids, "labels": labels, "seq_lengths": sizes}

    def _row(self, index: int) -> tuple[Numbers, Numbers, list[int]]:
        pieces = self._pieces[self._firsts[index] : self._firsts[index + 1]].tolist()

        def joined(series: int) -> Numbers:
            parts = [self._files.document(n, series)[at : at + size] for n, at, size in pieces]
            return np.concatenate(parts, dtype=np.int64)

        ids, sizes = joined(IDS), [size for _, _, size in pieces]
        labels = np.where(joined(MASK), ids, UNSCORED) if self._has_masks else ids.copy()
        labels[np.cumsum([0, *sizes[:-1]])] = UNSCORED  # no document predicts the next one's start
        return ids, labels, sizes

    def _answered(self, lengths: Numbers) -> Numbers:
        """How many tokens of each conversation to keep."""
        kept = lengths.copy()
        for number, length in enumerate(lengths.tolist()):
            mask = self._files.document(number, MASK)[: self._length + 1]
            if length > self._length:
                kept[number] = np.flatnonzero(mask[:-1] > mask[1:]).max(initial=-1) + 1
            if not mask[1 : kept[number]].any():
                kept[number] = 0
        return kept
