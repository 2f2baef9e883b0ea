"""A model's files: finding them on disk or on the hub, and reading their sampling settings."""

import fnmatch
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lexel._support.files import explained, find, read_json
from lexel._support.validation import validated
from lexel.assistant.options import Options
from lexel.errors import NotFoundError, StorageError, with_option_names
from lexel.formats.hf.folder import tokenizer_files
from lexel.formats.resolver import local_path, resolve, resolve_gguf, split_kind

DEFAULT_MODEL = "ggml-org/SmolLM3-3B-GGUF"
DEFAULT_QUANTIZATION = "Q4_K_M"

_BUILD_IT = "lexel convert HuggingFaceTB/SmolLM3-3B --out SmolLM3-3B-Q4_K_M.gguf --quantize Q4_K_M"

# Each sampling setting's name in `Options`, and its key in a GGUF file.
GGUF_KEYS = {
    "temperature": "general.sampling.temp",
    "top_p": "general.sampling.top_p",
    "top_k": "general.sampling.top_k",
    "min_p": "general.sampling.min_p",
    "repetition_penalty": "general.sampling.penalty_repeat",
}
GGUF_SUPPRESSED = "tokenizer.ggml.suppress_tokens"
# SmolLM3 was published before GGUF had these keys; the figures are its generation_config.json's.
_BY_ARCHITECTURE = {"smollm3": {"temperature": 0.6, "top_p": 0.95}}
_LLAMA_CPP = {"temperature": 0.8, "top_p": 0.95, "top_k": 40, "min_p": 0.05}


def is_gguf(source: str | os.PathLike[str]) -> bool:
    """Whether `source` names a GGUF model. This downloads nothing."""
    name, kind = split_kind(source)
    if (path := local_path(name)) is None:
        return bool(kind) or "gguf" in str(source).lower()
    if path.is_dir():
        names = [name.lower() for name in _listing(path)]
        has_gguf = any(name.endswith(".gguf") for name in names)
        return bool(kind) or (has_gguf and "config.json" not in names)
    return path.suffix.lower() not in (".safetensors", ".json")


def find_gguf(source: str | os.PathLike[str]) -> Path:
    """The GGUF file of a path, a folder with only one, or a hub id such as "owner/name:Q8_0"."""
    try:
        return resolve_gguf(source, usual=DEFAULT_QUANTIZATION)
    except (NotFoundError, StorageError) as error:
        if source == DEFAULT_MODEL:
            error.option, error.suggestion = "model", _BUILD_IT
            with_option_names(error, model="building the file yourself: {}")
        raise


def find_folder(source: str | os.PathLike[str], *, weights: bool = True) -> Path:
    """The folder of a safetensors model. From the hub, `weights=False` gets its small files."""
    path = local_path(source)
    if path is None:
        groups = [["model*.safetensors"]] if weights else []
        return resolve(source, ["config.json"], _small_files, *groups)
    folder = path if path.is_dir() else path.parent
    if "config.json" not in map(str.lower, _listing(folder)):
        raise NotFoundError(f"{folder} is not a model's folder: it has no config.json")
    return folder


def model_name(source: str | os.PathLike[str]) -> str:
    """The last part of a hub id, or of a safetensors model's folder."""
    path = Path(os.path.abspath(os.path.expanduser(source)))
    return path.parent.name if path.is_file() else path.name


def read_object(path: Path) -> dict[str, Any]:
    """A JSON file that must hold an object, such as `config.json`."""
    return validated(read_json(path), dict[str, Any], path)


def folder_sampling(folder: Path) -> Mapping[str, float]:
    """As in transformers, a model that does not ask for sampling takes the likeliest token."""
    path = find(folder, "generation_config.json")
    config = read_object(path) if path else {}
    found = {name: config[name] for name in GGUF_KEYS if config.get(name) is not None}
    if not config.get("do_sample"):
        found["temperature"] = 0
    return _checked_sampling(found, path)


def folder_suppressed_ids(folder: Path) -> list[int]:
    """The ids that the model must never write, such as those that stand for images."""
    path = find(folder, "generation_config.json")
    found = read_object(path).get("suppress_tokens") if path else None
    return validated(found or [], list[int], path)


def gguf_sampling(metadata: Mapping[str, Any], path: Path) -> Mapping[str, float]:
    found = {name: metadata[key] for name, key in GGUF_KEYS.items() if key in metadata}
    fallback = _BY_ARCHITECTURE.get(str(metadata.get("general.architecture")), _LLAMA_CPP)
    return _checked_sampling(found, path) or fallback


def _checked_sampling(settings: dict[str, Any], path: Path | None) -> Mapping[str, float]:
    if settings.get("top_k") == -1:  # vLLM's spelling of "no limit"
        settings["top_k"] = 0
    validated(settings, Options, path)
    return settings


def _small_files(names: Sequence[str]) -> list[str]:
    others = ("config.json", "generation_config.json", "model.*.index.json")
    return sorted(
        {*tokenizer_files(names), *(n for one in others for n in fnmatch.filter(names, one))}
    )


def _listing(folder: Path) -> list[str]:
    with explained(folder):
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
