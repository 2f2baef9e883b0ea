"""Safetensors models, through transformers (the `torch` extra)."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from lexel._support.hardware import device
from lexel._support.quiet import quiet_transformers
from lexel.assistant.backends.backend import Logits, window
from lexel.assistant.model_files import folder_sampling
from lexel.errors import FormatError, UnsupportedError, first_line

# On most CPUs, 32-bit floats are faster than 16-bit ones. A small model can afford the memory.
_WIDENED_BYTES = 2 << 30


class TorchBackend:
    """A `Backend` that runs on CUDA if there is a device, and otherwise on the CPU."""

    def __init__(self, folder: Path, context: int | None, threads: int | None) -> None:
        if threads:
            torch.set_num_threads(threads)
        self.sampling = folder_sampling(folder)
        self._device = device()
        size = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
        widen = self._device == "cpu" and size < _WIDENED_BYTES
        self._network = load_network(folder, torch.float32 if widen else "auto")
        self._cache: Any = None
        config = self._network.config.get_text_config()
        self.context = window(context, getattr(config, "max_position_embeddings", None))
        self.vocab_size: int = config.vocab_size
        self.step = 32 if self._device == "cpu" else 1024
        accepted = inspect.signature(self._network.forward).parameters
        # transformers renamed this argument during version 5.
        self._cache_name = "cache" if "cache" in accepted else "past_key_values"
        if self._cache_name not in accepted:
            raise UnsupportedError(f"{folder}: a {config.model_type} model has no KV cache")
        self._last_only = {"logits_to_keep": 1} if "logits_to_keep" in accepted else {}

    def rewind(self, length: int) -> int:
        cache, self._cache = self._cache, None
        if cache is None or not length:
            return 0
        if (excess := cache.get_seq_length() - length) > 0:
            # A sliding window or a recurrent layer keeps no earlier state to go back to.
            if any(type(layer) is not transformers.DynamicLayer for layer in cache.layers):
                return 0
            cache.crop(-excess)
        self._cache = cache
        return length

    def read(self, ids: Sequence[int]) -> Logits:
        # Ctrl-C during a pass leaves the cache half updated, so keep it only if the pass ends.
        cache, self._cache = self._cache, None
        with torch.inference_mode():
            inputs = torch.tensor([ids], device=self._device)
            given = {self._cache_name: cache, **self._last_only}
            output = self._network(inputs, use_cache=True, **given)
        self._cache = getattr(output, self._cache_name)
        logits: Logits = output.logits[0, -1].float().cpu().numpy()
        return logits


def load_network(folder: Path, dtype: Any) -> Any:
    """The transformers model in `folder`, on `device()`. No pickle or code in the folder is run."""
    try:
        with quiet_transformers():
            network, report = transformers.AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=dtype,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # refused below, where the tensor can be named
            )
    # A bad folder surfaces as any of a dozen types, from three libraries.
    except Exception as error:
        raise FormatError(f"{folder}: transformers cannot load it ({first_line(error)})") from error
    # In both cases, transformers has filled the tensor with random numbers.
    if report["missing_keys"]:
        raise FormatError(f"{folder}: the weights lack {min(report['missing_keys'])}")
    if report["mismatched_keys"]:
        name, stored, expected = min(report["mismatched_keys"])
        raise FormatError(
            f"{folder}: {name} has the shape {tuple(stored)}; config.json implies {tuple(expected)}"
        )
    return network.to(device())
