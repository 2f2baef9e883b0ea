"""Finding a model's files, on disk or on the hub."""

import os
import re
from pathlib import Path

from lexel._support.files import explained
from lexel.errors import InputError, NotFoundError, StorageError
from lexel.formats.hf.folder import HUB_FILES
from lexel.formats.resolver import local_path, resolve

DEFAULT_MODEL = "ggml-org/SmolLM3-3B-GGUF"
DEFAULT_QUANTIZATION = "Q4_K_M"

_LATER_PART = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf\Z", re.IGNORECASE)
_BUILD_IT = "lexel convert HuggingFaceTB/SmolLM3-3B --out SmolLM3-3B-Q4_K_M.gguf --quantize Q4_K_M"


def is_gguf(source: str | os.PathLike[str]) -> bool:
    """Whether `source` is for llama.cpp. It is known before anything is downloaded."""
    name, kind = _split_kind(source)
    if (path := local_path(name)) is None:
        return bool(kind) or "gguf" in str(source).lower()
    if path.is_dir():
        names = [name.lower() for name in _listing(path)]
        return "config.json" not in names and any(name.endswith(".gguf") for name in names)
    return path.suffix.lower() not in (".safetensors", ".json")


def find_gguf(source: str | os.PathLike[str]) -> Path:
    """A file, the only one in a folder, or the one that "owner/name:TYPE" means on the hub."""
    name, kind = _split_kind(source)
    if (path := local_path(name)) is None:
        kind = kind or DEFAULT_QUANTIZATION
        spellings = dict.fromkeys([kind.upper(), kind.lower()])
        try:
            path = resolve(name, [f"*[-._]{spelling}.gguf" for spelling in spellings])
        except (NotFoundError, StorageError) as error:
            if source == DEFAULT_MODEL:
                raise type(error)(
                    f"{error.cause}; to build the file yourself: {_BUILD_IT}"
                ) from error
            raise
    if not path.is_dir():
        return path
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


def _split_kind(source: str | os.PathLike[str]) -> tuple[str | os.PathLike[str], str]:
    """`owner/name:TYPE` as its two parts. A file may have a colon in its own name."""
    match = re.fullmatch(r"([\w.-]+/[\w.-]+):(\w+)", source) if isinstance(source, str) else None
    return (match[1], match[2]) if match and not os.path.exists(source) else (source, "")


def _listing(folder: Path) -> list[str]:
    with explained(folder):
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
