"""Finding a model's files, on disk or on the hub."""

import os
import re
from pathlib import Path
from typing import Any

from lexel._support.files import explained, read_json
from lexel._support.validation import validated
from lexel.errors import InputError, NotFoundError, StorageError, with_option_names
from lexel.formats.hf.folder import HUB_FILES
from lexel.formats.resolver import local_path, resolve

DEFAULT_MODEL = "ggml-org/SmolLM3-3B-GGUF"
DEFAULT_QUANTIZATION = "Q4_K_M"

# A large model is split into numbered files, and llama.cpp is given only the first.
_LATER_PART = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf\Z", re.IGNORECASE)
_BUILD_IT = "lexel convert HuggingFaceTB/SmolLM3-3B --out SmolLM3-3B-Q4_K_M.gguf --quantize Q4_K_M"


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


def _split_kind(source: str | os.PathLike[str]) -> tuple[str | os.PathLike[str], str]:
    """Split "owner/name:Q8_0" into hub id and quantization, unless a file has that name."""
    match = re.fullmatch(r"([\w.-]+/[\w.-]+):(\w+)", source) if isinstance(source, str) else None
    return (match[1], match[2]) if match and not os.path.exists(source) else (source, "")


def _listing(folder: Path) -> list[str]:
    with explained(folder):
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
