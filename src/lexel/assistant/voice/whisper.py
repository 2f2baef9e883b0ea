"""Whisper's published weights, in the form that faster-whisper reads.

CTranslate2's own converter needs torch and transformers, which are far larger than the model.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors import SafetensorError
from safetensors.numpy import load_file

from lexel._support.files import explained, find, read_bytes
from lexel.assistant.model_files import read_object
from lexel.errors import FormatError, LexelError


def converted_files(folder: Path) -> dict[str, bytes]:
    """The files of a faster-whisper model, by name, made from a transformers folder."""
    try:
        with explained(folder / "model.safetensors"):
            spec = _spec(folder, load_file(folder / "model.safetensors"))
        spec.validate()
    except LexelError:
        raise
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise FormatError(f"{folder}: not a whole Whisper model ({error})") from None
    with tempfile.TemporaryDirectory() as scratch:
        spec.save(scratch)
        files = {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
    for name in ("tokenizer.json", "preprocessor_config.json"):
        files[name] = read_bytes(find(folder, name) or folder / name)
    return files


def _spec(folder: Path, weights: dict[str, Any]) -> Any:
    def fill(target: Any, *sources: str) -> None:
        """Give `target` these layers' weights, concatenated. A missing bias is all zeros."""
        parts = [weights[f"model.{source}.weight"] for source in sources]
        biases = [
            weights.get(f"model.{source}.bias", np.zeros(len(part), part.dtype))
            for source, part in zip(sources, parts, strict=True)
        ]
        names = ("gamma", "beta") if hasattr(target, "gamma") else ("weight", "bias")
        setattr(target, names[0], np.concatenate(parts))
        setattr(target, names[1], np.concatenate(biases))

    def fill_attention(target: Any, source: str, *groups: str) -> None:
        fill(target.layer_norm, f"{source}_layer_norm")
        for linear, group in zip(target.linear, (*groups, "out"), strict=True):
            fill(linear, *(f"{source}.{part}_proj" for part in group.split()))

    config = read_object(folder / "config.json")
    sides = ("encoder", "decoder")
    spec = WhisperSpec(*(config[f"{s}_{n}"] for s in sides for n in ("layers", "attention_heads")))
    for side, stack in zip(sides, (spec.encoder, spec.decoder), strict=True):
        stack.position_encodings.encodings = weights[f"model.{side}.embed_positions.weight"]
        fill(stack.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(stack.layer):
            source = f"{side}.layers.{number}"
            fill_attention(layer.self_attention, f"{source}.self_attn", "q k v")
            if side == "decoder":
                fill_attention(layer.attention, f"{source}.encoder_attn", "q", "k v")
            fill(layer.ffn.layer_norm, f"{source}.final_layer_norm")
            fill(layer.ffn.linear_0, f"{source}.fc1")
            fill(layer.ffn.linear_1, f"{source}.fc2")
    fill(spec.encoder.conv1, "encoder.conv1")
    fill(spec.encoder.conv2, "encoder.conv2")
    embeddings = weights["model.decoder.embed_tokens.weight"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = embeddings

    generation = read_object(folder / "generation_config.json")
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.register_vocabulary(_tokens(folder, len(embeddings)))
    return spec


def _tokens(folder: Path, count: int) -> list[str]:
    file = read_object(folder / "tokenizer.json")
    known = {id: token for token, id in file["model"]["vocab"].items()}
    known |= {token["id"]: token["content"] for token in file["added_tokens"]}
    # Older files leave out the timestamps, which come last and are 20 ms apart.
    return [known.get(id, f"<|{(id - len(known)) * 0.02:.2f}|>") for id in range(count)]
