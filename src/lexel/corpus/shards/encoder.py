"""A worker's job: documents in, ids out."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from lexel.corpus.read.records import Field, array_of, no_field
from lexel.corpus.shards.dedup import DIGEST
from lexel.corpus.shards.manifest import Settings
from lexel.errors import InputError, LexelError
from lexel.tokenizer import Tokenizer

if TYPE_CHECKING:
    from lexel.chat import Chat


@dataclass(frozen=True)
class Encoded:
    """Consecutive documents."""

    series: tuple[NDArray[Any], ...]  # the ids and, of conversations, the mask
    offsets: NDArray[np.int64]  # where each document starts, and the last one ends
    digests: NDArray[np.bytes_] | None = None

    def only(self, kept: NDArray[np.bool_]) -> "Encoded":
        if kept.all():
            return self
        lengths = np.diff(self.offsets)
        tokens = np.repeat(kept, lengths)
        offsets = np.concatenate([[0], lengths[kept].cumsum()])
        return Encoded(tuple(values[tokens] for values in self.series), offsets)


@dataclass(frozen=True)
class Encoder:
    tokenizer: Tokenizer
    settings: Settings

    @property
    def field(self) -> Field:
        """What the readers take from a record."""
        return self._pack_conversation if self.settings.chat else self.settings.field

    def __call__(self, documents: pa.ChunkedArray) -> Encoded:
        settings = self.settings
        series, offsets = (self._unpack if settings.chat else self._encode)(documents)
        framed = [_framed(series[0], offsets, settings.prefix, settings.suffix)]
        for mask in series[1:]:
            zeros = (0,) * len(settings.prefix), (0,) * len(settings.suffix)
            framed.append(_framed(mask, offsets, *zeros))
        offsets = offsets + np.arange(len(offsets)) * len(settings.prefix + settings.suffix)
        return Encoded(
            tuple(framed), offsets, _digests(framed, offsets) if settings.dedup else None
        )

    def _encode(self, texts: pa.ChunkedArray) -> tuple[list[NDArray[Any]], NDArray[np.int64]]:
        unsigned = "uint16" if self.settings.dtype == "uint16" else "uint32"
        batch = self.tokenizer.encode_batch(
            texts, threads=1, add_special_tokens=False, plain=True, dtype=unsigned
        )
        return [batch.ids.view(self.settings.dtype)], batch.row_offsets.astype(np.int64, copy=False)

    @cached_property
    def _chat(self) -> "Chat":
        from lexel.chat import Chat

        return Chat(self.tokenizer)

    def _pack_conversation(self, record: Mapping[str, Any]) -> bytes:
        """Each token as `2 * id + mask`. Encoding while reading lets an error name its line."""
        settings = self.settings
        assert settings.chat
        if settings.field not in record:
            raise InputError(no_field(settings.field, record))
        messages = record[settings.field]
        if not isinstance(messages, list) or not messages:
            raise InputError(f'field "{settings.field}" holds no list of messages')
        try:
            prompt = self._chat.encode(
                messages,
                tools=record.get("tools") or None,
                variables=record.get("chat_template_kwargs"),
                now=datetime.fromisoformat(settings.chat.date),
            )
        except (LexelError, TypeError) as error:
            raise InputError(str(error)) from None
        ids, mask = np.array(prompt.ids, np.uint32), np.array(prompt.assistant_mask, np.uint32)
        return (ids << 1 | mask).tobytes()

    def _unpack(self, packed: pa.ChunkedArray) -> tuple[list[NDArray[Any]], NDArray[np.int64]]:
        rows = packed.to_pylist()
        tokens = np.frombuffer(b"".join(rows), np.uint32)
        offsets = np.cumsum([0, *map(len, rows)], dtype=np.int64) // tokens.itemsize
        return [(tokens >> 1).astype(self.settings.dtype), (tokens & 1).astype(np.uint8)], offsets


def _framed(
    values: NDArray[Any],
    offsets: NDArray[np.int64],
    prefix: tuple[int, ...],
    suffix: tuple[int, ...],
) -> NDArray[Any]:
    """`values`, with `prefix` before and `suffix` after each document."""
    documents = len(offsets) - 1
    if not documents or not prefix + suffix:
        return values
    # Seen as strings of bytes, the rows are copied whole and without the GIL, unlike by np.insert.
    buffers = [None, pa.py_buffer(offsets * values.itemsize), pa.py_buffer(values)]
    rows = pa.Array.from_buffers(pa.large_binary(), documents, buffers)
    edges = [np.array(ids, values.dtype).tobytes() for ids in (prefix, suffix, ())]
    before, after, glue = array_of(edges, pa.large_binary())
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
