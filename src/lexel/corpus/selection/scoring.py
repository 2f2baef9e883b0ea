"""Scoring a text against a benchmark: how near their embeddings are, and whether an item leaked."""

import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexel._support.hardware import has_bfloat16, on_gpu
from lexel.errors import FormatError
from lexel.formats.resolver import resolve

Vectors = NDArray[np.float32]

# A long document is scored by several passages, as its start is often a table of contents.
_PASSAGES = 4
_PASSAGE_CHARACTERS = 1000  # about the 256 word pieces that the default model reads
_loading = threading.Lock()

_HEAD = 24  # items are looked up by this many of their first characters, which few share
_PLAIN = str.maketrans("–—−", "---", "‘’“”'\"`?!,:;。、$>")
_FULL_STOP = re.compile(r"\.(?!\d)")  # a decimal point stays


class Leaks:
    """Finds a benchmark's items in a text in one pass, ignoring case, spacing and punctuation."""

    def __init__(self, items: Iterable[str]) -> None:
        self._by_head: dict[str, list[str]] = {}
        for item in filter(None, set(map(_folded, items))):
            self._by_head.setdefault(item[:_HEAD], []).append(item)
        self._widths = sorted({len(head) for head in self._by_head})

    def found_in(self, document: str) -> bool:
        text, by_head = _folded(document), self._by_head
        return any(
            text.startswith(item, start)
            for width in self._widths
            for start in range(len(text) - width + 1)
            for item in by_head.get(text[start : start + width], ())
        )


def _folded(text: str) -> str:
    text = _FULL_STOP.sub("", unicodedata.normalize("NFKC", text).casefold())
    return "".join(text.translate(_PLAIN).split())


def embed(model: str, texts: Sequence[str]) -> Vectors:
    """A unit vector for each text, from as much of its start as the model reads."""
    import torch

    with _loading:
        network = _load(model)
    with torch.autocast("cuda" if on_gpu() else "cpu", torch.bfloat16, enabled=has_bfloat16()):
        vectors = network.encode(list(texts), convert_to_tensor=True, show_progress_bar=False)
    return np.asarray(torch.nn.functional.normalize(vectors.float()).cpu(), np.float32)


def best_cosines(model: str, texts: Sequence[str], items: Vectors) -> list[float]:
    """For each text, the best cosine between any of its passages and any item."""
    if not texts:
        return []
    passages = [passages_of(text) for text in texts]
    best = (embed(model, [one for some in passages for one in some]) @ items.T).max(axis=1)
    starts = np.cumsum([0, *map(len, passages[:-1])])
    return [round(cosine, 5) for cosine in np.maximum.reduceat(best, starts).tolist()]


def passages_of(text: str) -> list[str]:
    """A few stretches, evenly spaced, so that a long document costs no more than a short one."""
    text = text.strip()
    count = min(_PASSAGES, max(1, round(len(text) / _PASSAGE_CHARACTERS)))
    starts = [len(text) * number // count for number in range(count)]
    return [text[start : start + _PASSAGE_CHARACTERS] for start in starts]


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@lru_cache(maxsize=1)
def _load(model: str) -> Any:
    folder = resolve(model, ["*.json", "*.txt", "*.model"], ["*.safetensors"])
    import sentence_transformers
    import transformers

    has_bar = transformers.utils.logging.is_progress_bar_enabled()
    transformers.utils.logging.disable_progress_bar()
    try:
        return sentence_transformers.SentenceTransformer(str(folder), local_files_only=True)
    except Exception as error:  # several libraries take part, each with errors of its own
        raise FormatError(f"{model}: not a sentence embedding model ({error})") from error
    finally:
        if has_bar:
            transformers.utils.logging.enable_progress_bar()
