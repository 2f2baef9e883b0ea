"""A model's files: finding them on disk or on the hub, and reading their sampling settings."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lexel._support.files import explained, find, read_json
from lexel._support.validation import validated
from lexel.assistant.options import Options
from lexel.errors import InputError, NotFoundError, StorageError, with_option_names
from lexel.formats.hf.folder import HUB_FILES
from lexel.formats.resolver import local_path, resolve

DEFAULT_MODEL = "ggml-org/SmolLM3-3B-GGUF"
DEFAULT_QUANTIZATION = "Q4_K_M"

# A large model is split into numbered files, and llama.cpp is given only the first.
_LATER_PART = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf\Z", re.IGNORECASE)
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
    name, kind = _split_kind(source)
    if (path := local_path(name)) is None:
        return bool(kind) or "gguf" in str(source).lower()
    if path.is_dir():
        names = [name.lower() for name in _listing(path)]
        return "config.json" not in names and any(name.endswith(".gguf") for name in names)
    return path.suffix.lower() not in (".safetensors", ".json")


def find_gguf(source: str | os.PathLike[str]) -> Path:
    """The GGUF file of a path, a folder with only one, or a hub id such as "owner/name:Q8_0"."""
    name, kind = _split_kind(source)
    if (path := local_path(name)) is None:
        kind = kind or DEFAULT_QUANTIZATION
        spellings = dict.fromkeys([kind.upper(), kind.lower()])
        try:
            path = resolve(name, [f"*[-._]{spelling}.gguf" for spelling in spellings])
        except (NotFoundError, StorageError) as error:
            if source == DEFAULT_MODEL:
                error.option, error.suggestion = "model", _BUILD_IT
                with_option_names(error, model="building the file yourself: {}")
            raise
    if not path.is_dir():
        return path
    # An "mmproj" file holds a model's vision part, and is not a model by itself.
    wanted = re.compile(rf"(?!mmproj).*{f'[-._]{kind}' if kind else ''}\.gguf", re.IGNORECASE)
    found = [name for name in _listing(path) if wanted.fullmatch(name)]
    found = [name for name in found if not _LATER_PART.search(name)]
    if len(found) != 1:
        raise InputError(f"{path} holds {', '.join(found) or 'no such GGUF file'}; name one file")
    return path / found[0]


def find_folder(source: str | os.PathLike[str], *, weights: bool = True) -> Path:
    """The folder of a safetensors model. From the hub, `weights=False` gets its small files."""
    path = local_path(source)
    if path is None:
        groups = [["config.json"], [*HUB_FILES, "generation_config.json", "model.*.index.json"]]
        return resolve(source, *groups, *([["model*.safetensors"]] if weights else []))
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


def _split_kind(source: str | os.PathLike[str]) -> tuple[str | os.PathLike[str], str]:
    """Split "owner/name:Q8_0" into hub id and quantization, unless a file has that name."""
    match = re.fullmatch(r"([\w.-]+/[\w.-]+):(\w+)", source) if isinstance(source, str) else None
    return (match[1], match[2]) if match and not os.path.exists(source) else (source, "")


def _listing(folder: Path) -> list[str]:
    with explained(folder):
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
