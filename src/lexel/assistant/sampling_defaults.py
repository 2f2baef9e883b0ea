"""The sampling settings that a model's files recommend, by their names in `Options`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lexel._support.files import find
from lexel._support.validation import validated
from lexel.assistant.model_files import read_object
from lexel.assistant.options import Options

GGUF_KEYS = {
    "temperature": "general.sampling.temp",
    "top_p": "general.sampling.top_p",
    "top_k": "general.sampling.top_k",
    "min_p": "general.sampling.min_p",
    "repetition_penalty": "general.sampling.penalty_repeat",
}
# SmolLM3 was published before GGUF had these keys; the figures are its generation_config.json's.
_BY_ARCHITECTURE = {"smollm3": {"temperature": 0.6, "top_p": 0.95}}
_LLAMA_CPP = {"temperature": 0.8, "top_p": 0.95, "top_k": 40, "min_p": 0.05}


def folder_sampling(folder: Path) -> Mapping[str, float]:
    """As in transformers, a model that does not ask for sampling takes the likeliest token."""
    path = find(folder, "generation_config.json")
    config = read_object(path) if path else {}
    found = {name: config[name] for name in GGUF_KEYS if config.get(name) is not None}
    return _checked(found if config.get("do_sample") else found | {"temperature": 0}, path)


def gguf_sampling(metadata: Mapping[str, Any], path: Path) -> Mapping[str, float]:
    found = {name: metadata[key] for name, key in GGUF_KEYS.items() if key in metadata}
    fallback = _BY_ARCHITECTURE.get(str(metadata.get("general.architecture")), _LLAMA_CPP)
    return _checked(found, path) or fallback


def _checked(settings: dict[str, Any], path: Path | None) -> Mapping[str, float]:
    if settings.get("top_k") == -1:  # vLLM's spelling of "no limit"
        settings["top_k"] = 0
    validated(settings, Options, path)
    return settings
