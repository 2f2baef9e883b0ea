"""How near a text is to a benchmark, by a sentence embedding model."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexel.errors import FormatError, NotFoundError

Vectors = NDArray[np.float32]

_CHARACTERS_PER_TOKEN = 16  # generous: it only spares tokenizing what the model would cut off
_loading = threading.Lock()


def embed(model: str, texts: Sequence[str]) -> Vectors:
    """A unit vector for each text, from as much of its start as the model reads."""
    with _loading:
        network = _load(model)
    most = network.max_seq_length and network.max_seq_length * _CHARACTERS_PER_TOKEN
    vectors = network.encode(
        [text.lstrip()[:most] for text in texts], normalize_embeddings=True, show_progress_bar=False
    )
    return np.asarray(vectors, np.float32)


def best_cosines(model: str, texts: Sequence[str], items: Vectors) -> list[float]:
    if not texts:
        return []
    # Rounded, so that the last bits of a sum, which vary with the threads, seldom decide an order.
    return [round(cosine, 5) for cosine in (embed(model, texts) @ items.T).max(axis=1).tolist()]


def on_gpu() -> bool:
    import torch

    return bool(torch.cuda.is_available())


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
    from lexel.formats.hub import fetch

    folder = model
    if not os.path.isdir(model):
        if model.count("/") != 1 or model.startswith((".", "/", "~")):
            raise NotFoundError(f"{model}: no such folder, and not a hub id such as owner/name")
        fetch(model, None, ["*.json", "*.txt", "*.model"])
        folder = str(fetch(model, None, ["*.safetensors"]))
    import sentence_transformers
    import transformers

    has_bar = transformers.utils.logging.is_progress_bar_enabled()
    transformers.utils.logging.disable_progress_bar()
    try:
        return sentence_transformers.SentenceTransformer(folder, local_files_only=True)
    except Exception as error:  # of any of four libraries
        raise FormatError(f"{model}: not a sentence embedding model ({error})") from error
    finally:
        if has_bar:
            transformers.utils.logging.enable_progress_bar()
