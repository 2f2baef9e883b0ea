"""Scoring a text against a benchmark, by how near their embeddings are."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexel._support.hardware import device, has_bfloat16, on_gpu
from lexel._support.quiet import quiet_transformers
from lexel.errors import FormatError
from lexel.formats.resolver import resolve

Vectors = NDArray[np.float32]

# A long document is scored by several passages, as its start is often a table of contents.
_PASSAGES = 4
_PASSAGE_CHARACTERS = 1000  # about the 256 word pieces that the default model reads
_BATCH_TOKENS, _GPU_BATCH_TOKENS = 800, 16_000
_ROUGH_TOKEN = re.compile(r"[a-zA-Z]{1,7}|\d{1,3}|\S")
_ITEMS_AT_ONCE = 8192
_loading = threading.Lock()


def embed(model: str, texts: Sequence[str]) -> Vectors:
    """A unit vector for each text, from as much of its start as the model reads."""
    import torch

    with _loading:
        network = _load(model)
    # A batch is padded to its longest text, and `encode` would sort by characters, not by tokens.
    size = _GPU_BATCH_TOKENS if on_gpu() else _BATCH_TOKENS
    batches, places = by_length(texts, lambda text: len(_ROUGH_TOKEN.findall(text)) + 2, size)
    options = {"batch_size": size, "convert_to_tensor": True, "show_progress_bar": False}
    with torch.autocast(device(), torch.bfloat16, enabled=has_bfloat16()):
        found = [network.encode(batch, **options) for batch in batches]
    return unit(torch.cat(found).float().cpu().numpy()[places])


def by_length(
    texts: Sequence[str], length: Callable[[str], int], size: int
) -> tuple[list[list[str]], NDArray[np.intp]]:
    """Batches of about `size` in all, shortest texts first, and where each text stands in them."""
    lengths = np.array([length(text) for text in texts])
    order = np.argsort(lengths, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(lengths[order].cumsum() // size)) + 1)
    return [[texts[number] for number in part] for part in parts], np.argsort(order)


def unit(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / lengths.clip(1e-12), np.float32)


def best_cosines(vectors: Vectors, items: Vectors) -> list[float]:
    """For each vector, its best cosine with any item."""
    import torch

    ours = torch.tensor(vectors, device=device())
    parts = np.array_split(items, -(-len(items) // _ITEMS_AT_ONCE))
    best = [(ours @ torch.tensor(part, device=ours.device).T).amax(1) for part in parts]
    return [round(cosine, 5) for cosine in torch.stack(best).amax(0).tolist()]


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

    try:
        with quiet_transformers():
            return sentence_transformers.SentenceTransformer(str(folder), local_files_only=True)
    except Exception as error:  # several libraries take part, each with errors of its own
        raise FormatError(f"{model}: not a sentence embedding model ({error})") from error
