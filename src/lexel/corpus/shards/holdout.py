"""Setting a share of the documents aside, by a hash of their text.

So all copies of a document fall on one side, and it stays on that side when the corpus grows, or
when the tokenizer changes.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from lexel._support.text_decoding import to_utf8
from lexel.chat.request import texts_of
from lexel.corpus.shards.manifest import Settings


def is_wanted(messages: Sequence[object], settings: Settings) -> bool:
    """Whether a conversation belongs in the folder that has these `settings`."""
    if not settings.holdout:
        return True
    digest = xxh3_64_intdigest(to_utf8("\n\n".join(texts_of(messages))))
    return (digest < _threshold(settings.holdout)) == settings.is_holdout


def wanted_texts(texts: pa.LargeStringArray, settings: Settings) -> pa.LargeStringArray:
    if not settings.holdout or not len(texts):
        return texts
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset).tolist()
    view, threshold = memoryview(data or b""), _threshold(settings.holdout)
    is_held = [xxh3_64_intdigest(view[start:end]) < threshold for start, end in pairwise(bounds)]
    bits = np.packbits(np.equal(is_held, bool(settings.is_holdout)), bitorder="little")
    # pa.array would import pandas.
    return texts.filter(pa.Array.from_buffers(pa.bool_(), len(texts), [None, pa.py_buffer(bits)]))


def _threshold(share: float) -> int:
    return int(share * 2**64)
