"""A worker's job: documents in, ids out."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

import lexel.chat
from lexel.chat.request import read_request
from lexel.chat.shapes import Record
from lexel.corpus.read.parts import as_array
from lexel.corpus.read.records import Blank, Field, Shaped, is_silent
from lexel.corpus.shards.dedup import DIGEST
from lexel.corpus.shards.holdout import is_wanted, wanted_texts
from lexel.corpus.shards.manifest import Settings
from lexel.errors import InputError, LexelError
from lexel.tokenizer import Tokenizer


@dataclass(frozen=True)
class Encoded:
    """Consecutive documents, end to end."""

    series: tuple[NDArray[Any], ...]  # the ids and, of conversations, the mask
    offsets: NDArray[np.int64]  # where each document starts, and the last one ends
    digests: NDArray[np.bytes_] | None = None  # a hash of each document, to find duplicates
    spill: str = ""  # the file that holds `series`, if that is empty

    def without(self, dropped: list[int]) -> "Encoded":
        if not dropped:
            return self
        lengths = np.diff(self.offsets)
        kept = np.ones(len(lengths), bool)
        kept[dropped] = False
        series = tuple(values[np.repeat(kept, lengths)] for values in self.series)
        return replace(self, series=series, offsets=np.concatenate([[0], lengths[kept].cumsum()]))

    def between(self, first: int, last: int) -> "Encoded":
        offsets = self.offsets[first : last + 1]
        series = tuple(values[offsets[0] : offsets[-1]] for values in self.series)
        return Encoded(series, offsets - offsets[0])


@dataclass(frozen=True)
class Encoder:
    tokenizer: Tokenizer
    settings: Settings
    named_field: str | None = None  # without one, a conversation's shape is recognised

    @property
    def field(self) -> Field:
        """What the readers take from a record."""
        return self._encode_conversation if self.settings.chat else self.settings.field

    def sift(self, documents: Any) -> Any:
        """Those of a part's documents that are on this folder's side of the holdout."""
        if self.settings.chat:
            return [one for one in documents if one is not None]
        return wanted_texts(documents, self.settings)

    def __call__(self, documents: Any) -> Encoded:
        """`documents` are texts in an Arrow array, or a list of encoded conversations."""
        prefix, suffix = self.settings.prefix, self.settings.suffix
        bare = self._joined(documents) if self.settings.chat else self._encode(documents)
        ids, *masks = bare.series
        zeros = (0,) * len(prefix), (0,) * len(suffix)
        series = [_surrounded(ids, bare.offsets, prefix, suffix)]
        series += [_surrounded(mask, bare.offsets, *zeros) for mask in masks]
        offsets = bare.offsets + np.arange(len(bare.offsets)) * len(prefix + suffix)
        digests = _digests(series, offsets) if self.settings.dedup else None
        return Encoded(tuple(series), offsets, digests)

    def _encode(self, texts: pa.ChunkedArray) -> Encoded:
        unsigned = "uint16" if self.settings.dtype == "uint16" else "uint32"
        batch = self.tokenizer.encode_batch(
            texts, threads=1, add_special_tokens=False, plain=True, dtype=unsigned
        )
        offsets = batch.row_offsets.astype(np.int64, copy=False)
        return Encoded((batch.ids.view(self.settings.dtype),), offsets)

    @cached_property
    def _chat(self) -> "lexel.chat.Chat":
        return lexel.chat.Chat(self.tokenizer)

    def _encode_conversation(self, record: Record) -> Shaped:
        """A row of ids and a row for the mask. Done while reading, so that an error has a line."""
        assert self.settings.chat
        request = read_request(record, self.named_field)
        shaped = Blank if is_silent(messages := request.messages) else Shaped
        if not is_wanted(messages, self.settings):
            return shaped(None, request.example.shape)
        try:
            prompt = request.encode(self._chat, now=datetime.fromisoformat(self.settings.chat.date))
        except (LexelError, TypeError) as error:
            raise InputError(str(error)) from None
        return shaped(
            np.array([prompt.ids, prompt.assistant_mask], np.uint32), request.example.shape
        )

    def _joined(self, conversations: list[NDArray[np.uint32]]) -> Encoded:
        ids, mask = np.hstack(conversations or [np.empty((2, 0), np.uint32)])
        offsets = np.cumsum([0, *(one.shape[1] for one in conversations)], dtype=np.int64)
        return Encoded((ids.astype(self.settings.dtype), mask.astype(np.uint8)), offsets)


def _surrounded(
    values: NDArray[Any],
    offsets: NDArray[np.int64],
    prefix: tuple[int, ...],
    suffix: tuple[int, ...],
) -> NDArray[Any]:
    """`values`, with `prefix` before and `suffix` after each document."""
    documents = len(offsets) - 1
    if not documents or not prefix + suffix:
        return values
    # Arrow joins the documents as strings of bytes, without the GIL. np.insert would hold it.
    buffers = [None, pa.py_buffer(offsets * values.itemsize), pa.py_buffer(values)]
    rows = pa.Array.from_buffers(pa.large_binary(), documents, buffers)
    edges = [np.array(ids, values.dtype).tobytes() for ids in (prefix, suffix, ())]
    before, after, glue = as_array(edges, pa.large_binary())
    joined = pc.binary_join_element_wise(before, rows, after, glue).buffers()[2]
    return np.frombuffer(joined, values.dtype, len(values) + documents * len(prefix + suffix))


def _digests(series: list[NDArray[Any]], offsets: NDArray[np.int64]) -> NDArray[np.bytes_]:
    digest, ids = xxhash.xxh3_128_digest, series[0].data
    spans = pairwise(offsets.tolist())
    if len(series) == 1:
        found = [digest(ids[start:end]) for start, end in spans]
    else:
        found = [
            digest(b"".join(values.data[start:end] for values in series)) for start, end in spans
        ]
    return np.frombuffer(b"".join(found), DIGEST)
