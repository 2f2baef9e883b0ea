"""Safetensors models, through transformers (the `torch` extra)."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from lexel.assistant.backends.backend import Logits, window
from lexel.assistant.defaults import folder_sampling
from lexel.errors import FormatError, UnsupportedError, first_line

# On most CPUs, 32-bit floats are faster than 16-bit ones. A small model can afford the memory.
_WIDENED_BYTES = 2 << 30


class TorchBackend:
    def __init__(self, folder: Path, context: int | None, threads: int | None) -> None:
        if threads:
            torch.set_num_threads(threads)
        self.sampling = folder_sampling(folder)
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._network = _load(folder, self._device)
        self._cache: Any = None
        config = self._network.config.get_text_config()
        self.context = window(context, getattr(config, "max_position_embeddings", None))
        self.vocab_size: int = config.vocab_size
        self.step = 32 if self._device == "cpu" else 1024
        accepted = inspect.signature(self._network.forward).parameters
        # transformers renamed it during version 5.
        self._cache_name = "cache" if "cache" in accepted else "past_key_values"
        if self._cache_name not in accepted:
            raise UnsupportedError(f"{folder}: a {config.model_type} model has no KV cache")
        self._last_only = {"logits_to_keep": 1} if "logits_to_keep" in accepted else {}

    def rewind(self, length: int) -> int:
        cache, self._cache = self._cache, None
        if cache is None or not length:
            return 0
        if (excess := cache.get_seq_length() - length) > 0:
            # A sliding window or a recurrent state has forgotten what it would step back to.
            if any(type(layer) is not transformers.DynamicLayer for layer in cache.layers):
                return 0
            cache.crop(-excess)
        self._cache = cache
        return length

    def read(self, ids: Sequence[int]) -> Logits:
        # A pass that Ctrl-C cuts short leaves layers of unequal length, so the cache goes with it.
        cache, self._cache = self._cache, None
        with torch.inference_mode():
            inputs = torch.tensor([ids], device=self._device)
            given = {self._cache_name: cache, **self._last_only}
            output = self._network(inputs, use_cache=True, **given)
        self._cache = getattr(output, self._cache_name)
        logits: Logits = output.logits[0, -1].float().cpu().numpy()
        return logits


def _load(folder: Path, device: str) -> Any:
    size = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
    dtype = torch.float32 if device == "cpu" and size < _WIDENED_BYTES else "auto"
    try:
        with quiet_transformers():
            network, report = transformers.AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=dtype,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
    # A bad folder surfaces as any of a dozen types, from three libraries.
    except Exception as error:
        raise FormatError(f"{folder}: transformers cannot load it ({first_line(error)})") from error
    if missing := sorted(report["missing_keys"]):  # transformers would make them up at random
        raise FormatError(f"{folder}: the weights lack {missing[0]}")
    return network.to(device)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, has_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bar:
            logging.enable_progress_bar()
