"""Loading and saving a model's weights, always together with the model's tokenizer."""

import gc
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

import lexel
from lexel._support.hardware import has_bfloat16
from lexel.adapt.recipe import Network
from lexel.assistant.backends.pytorch import load_network
from lexel.errors import StorageError
from lexel.runs.journal import check_fingerprint


def computes_in_bfloat16(settings: Network) -> bool:
    return has_bfloat16() if settings.precision == "auto" else settings.precision == "bfloat16"


def dtype_of(settings: Network, *, training: bool) -> Any:
    """Weights that are trained stay in float32, because bfloat16 would round small steps away."""
    is_frozen = not training or settings.lora_rank
    return torch.bfloat16 if is_frozen and computes_in_bfloat16(settings) else torch.float32


def make_room() -> None:
    """Free the previous model, because two may not fit on a GPU.

    A model and its trainer refer to each other, so only the garbage collector frees them.
    """
    gc.collect()
    torch.cuda.empty_cache()


def load(folder: Path, dtype: Any, tokenizer: "lexel.Tokenizer | None" = None) -> Any:
    """The model in `folder`, whose own tokenizer must equal `tokenizer` if one is given."""
    if tokenizer:
        check_fingerprint(folder, lexel.load(folder).fingerprint, tokenizer.fingerprint)
    make_room()
    return load_network(folder, dtype)


def save(model: Any, tokenizer: "lexel.Tokenizer", folder: Path) -> None:
    model.config.use_cache = True  # a trainer turns it off
    try:
        model.save_pretrained(folder)
    except SafetensorError as error:
        raise StorageError(f"cannot write {folder}: {error}") from error
    tokenizer.save_pretrained(folder)


def tiny_model(source: Path, width: int) -> Any:
    """A Llama with random weights and the vocabulary of `source`, to try a recipe's stages on."""
    config = transformers.LlamaConfig(
        vocab_size=lexel.load(source).vocab_size,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=2,
        num_attention_heads=2,
        tie_word_embeddings=True,
    )
    return transformers.LlamaForCausalLM(config)
