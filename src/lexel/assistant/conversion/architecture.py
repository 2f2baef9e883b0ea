"""How llama.cpp describes a Llama or SmolLM3 network, from its transformers `config.json`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from lexel._support.validation import validated
from lexel.assistant.model_files import read_object
from lexel.errors import FormatError, UnsupportedError

MAX_LAYERS = 512  # llama.cpp's own limit

_Count = Annotated[int, Meta(gt=0, lt=2**31)]
_Positive = Annotated[float, Meta(gt=0, lt=1e38)]  # it must fit a 32-bit float

# What transformers assumes where a config is silent.
_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "llama": {"rope_theta": 1e4, "max_position_embeddings": 2048, "tie_word_embeddings": False},
    "smollm3": {"rope_theta": 2e6, "max_position_embeddings": 32768, "tie_word_embeddings": True},
}
# Settings that the converted file cannot express, each with the value that llama.cpp assumes.
_FIXED = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "use_sliding_window": False,
    "quantization_config": None,
    "partial_rotary_factor": 1,
    "attention_factor": None,
    "mscale": None,
    "beta_fast": 32,
    "beta_slow": 1,
    "truncate": True,
}


@dataclass(frozen=True)
class Slot:
    """A tensor that the network must have."""

    name: str  # in the GGUF file
    source: str  # in the safetensors files
    shape: tuple[int, ...]
    rotary_heads: int = 0  # the heads of a query or key matrix, whose rows must be reordered
    by_token: bool = False  # whether it has a row for each id


@dataclass(frozen=True)
class Architecture:
    name: str
    vocab_size: int
    metadata: Mapping[str, int | float | str]
    slots: tuple[Slot, ...]
    rope_factors: NDArray[np.float32] | None


def read_architecture(path: Path) -> Architecture:
    stated = {key: value for key, value in read_object(path).items() if value is not None}
    name = stated.get("model_type")
    if not isinstance(name, str) or name not in _DEFAULTS:
        raise UnsupportedError(f"{path}: model_type is {name!r}; only llama and smollm3 convert")
    rope = stated.get("rope_scaling") or stated.get("rope_parameters") or {}
    if not isinstance(rope, dict):
        raise FormatError(f"{path}: rope_scaling or rope_parameters is not a JSON object")
    config = _Config(path, {"rms_norm_eps": 1e-6, **_DEFAULTS[name], **stated, **rope})
    for key, only in _FIXED.items():
        if (value := config.values.get(key)) is not None and value != only:
            raise UnsupportedError(f"{path}: cannot convert a model whose {key} is {value!r}")

    layers, width = config.count("num_hidden_layers"), config.count("hidden_size")
    if layers > MAX_LAYERS:
        raise UnsupportedError(f"{path}: {layers:,} layers are more than {MAX_LAYERS}")
    if name == "smollm3":
        _check_rotary_layers(config, layers)
    heads = config.count("num_attention_heads")
    kv_heads = config.count("num_key_value_heads", 4 if name == "smollm3" else heads)
    head = config.count("head_dim", width // heads)
    if head % 2 or heads % kv_heads:
        raise FormatError(f"{path}: the heads are of odd size or do not divide into groups")
    inner, vocab_size = config.count("intermediate_size"), config.count("vocab_size")
    scaling, rope_factors = _rope_scaling(config, name, head)
    metadata = {
        "block_count": layers,
        "context_length": config.count("max_position_embeddings"),
        "embedding_length": width,
        "feed_forward_length": inner,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": head,
        "attention.value_length": head,
        "attention.layer_norm_rms_epsilon": config.number("rms_norm_eps"),
        "rope.dimension_count": head,
        "rope.freq_base": config.number("rope_theta"),
        **scaling,
    }
    slots = [
        Slot("token_embd", "model.embed_tokens", (vocab_size, width), by_token=True),
        Slot("output_norm", "model.norm", (width,)),
    ]
    if not config.values["tie_word_embeddings"]:
        slots.append(Slot("output", "lm_head", (vocab_size, width), by_token=True))
    block = (
        Slot("attn_norm", "input_layernorm", (width,)),
        Slot("attn_q", "self_attn.q_proj", (heads * head, width), heads),
        Slot("attn_k", "self_attn.k_proj", (kv_heads * head, width), kv_heads),
        Slot("attn_v", "self_attn.v_proj", (kv_heads * head, width)),
        Slot("attn_output", "self_attn.o_proj", (width, heads * head)),
        Slot("ffn_norm", "post_attention_layernorm", (width,)),
        Slot("ffn_gate", "mlp.gate_proj", (inner, width)),
        Slot("ffn_up", "mlp.up_proj", (inner, width)),
        Slot("ffn_down", "mlp.down_proj", (width, inner)),
    )
    slots += [
        replace(slot, name=f"blk.{n}.{slot.name}", source=f"model.layers.{n}.{slot.source}")
        for n in range(layers)
        for slot in block
    ]
    return Architecture(name, vocab_size, metadata, tuple(slots), rope_factors)


@dataclass(frozen=True)
class _Config:
    """The values of `config.json`. Each is checked as it is read, since most are not needed."""

    path: Path
    values: Mapping[str, Any]

    def count(self, key: str, default: int | None = None) -> int:
        return validated(self.values.get(key, default), _Count, f"{self.path}: {key}")

    def number(self, key: str) -> float:
        return validated(self.values.get(key), _Positive, f"{self.path}: {key}")


def _check_rotary_layers(config: _Config, layers: int) -> None:
    interval = config.count("no_rope_layer_interval", 4)
    stated = config.values.get("no_rope_layers") or [(n + 1) % interval != 0 for n in range(layers)]
    if not isinstance(stated, list) or stated[:layers] != [n % 4 != 3 for n in range(layers)]:
        raise UnsupportedError(
            f"{config.path}: llama.cpp leaves RoPE out of every fourth layer, "
            "and this model's no_rope_layers differ"
        )


def _rope_scaling(
    config: _Config, name: str, head: int
) -> tuple[dict[str, int | float | str], NDArray[np.float32] | None]:
    kind = config.values.get("rope_type") or config.values.get("type") or "default"
    if kind == "default":
        return {}, None
    if kind == "llama3" and name == "llama":
        return {}, _llama3_factors(config, head)
    if kind not in ("linear", "yarn"):
        raise UnsupportedError(f"{config.path}: cannot convert RoPE scaling of type {kind!r}")
    scaling = {"rope.scaling.type": kind, "rope.scaling.factor": config.number("factor")}
    if kind == "yarn":
        original = config.count(
            "original_max_position_embeddings", config.count("max_position_embeddings")
        )
        scaling["rope.scaling.original_context_length"] = original
    return scaling, None


def _llama3_factors(config: _Config, head: int) -> NDArray[np.float32]:
    """What Llama 3.1 divides each frequency by: the slow ones are stretched, the fast ones not."""
    frequencies = config.number("rope_theta") ** (-np.arange(0, head, 2) / head)
    turns = config.count("original_max_position_embeddings") * frequencies / math.tau
    bounds = config.number("low_freq_factor"), config.number("high_freq_factor")
    return np.asarray(1 / np.interp(turns, bounds, (1 / config.number("factor"), 1)), np.float32)
