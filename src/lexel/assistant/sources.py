"""Finding a model's files, on disk or on the hub."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from lexel._files import explained
from lexel.errors import InputError, NotFoundError, StorageError

DEFAULT_MODEL = "ggml-org/SmolLM3-3B-GGUF"
DEFAULT_QUANTIZATION = "Q4_K_M"

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\w+))?", re.ASCII)
_FILE_SUFFIXES = (".gguf", ".safetensors", ".onnx", ".json", ".bin")
_LATER_PART = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf\Z", re.IGNORECASE)
_BUILD_IT = "lexel convert HuggingFaceTB/SmolLM3-3B --out SmolLM3-3B-Q4_K_M.gguf --quantize Q4_K_M"


def local_path(source: str | os.PathLike[str]) -> Path | None:
    """The file or folder that `source` names, or None if it is a hub id."""
    name = os.fspath(source)
    if not name or "\0" in name:
        raise InputError(f"{name!r} is not the name of a model")
    path = Path(os.path.expanduser(name))
    with explained(name):
        if path.exists():
            return path
    # A mistyped "checkpoints/final" must not become a stranger's repository of that name.
    is_hub_id = isinstance(source, str) and _HUB_ID.fullmatch(name) and not path.parent.is_dir()
    if not is_hub_id or name.lower().endswith(_FILE_SUFFIXES):
        raise NotFoundError(f"cannot read {name}: no such file or folder")
    return None


def download(repository: str, *groups: Sequence[str]) -> Path:
    """The folder of a hub repository, with at least one file for each group of patterns."""
    from lexel.formats.hub import fetch

    return [fetch(repository, None, patterns) for patterns in groups][-1]


def is_gguf(source: str | os.PathLike[str]) -> bool:
    """Whether `source` is for llama.cpp. It is known before anything is downloaded."""
    path = local_path(source)
    if path is None:
        return ":" in str(source) or "gguf" in str(source).lower()
    if path.is_dir():
        names = [name.lower() for name in _listing(path)]
        return "config.json" not in names and any(name.endswith(".gguf") for name in names)
    return path.suffix.lower() not in (".safetensors", ".json")


def find_gguf(source: str | os.PathLike[str]) -> Path:
    """A file, the only one in a folder, or the one that "owner/name:TYPE" means on the hub."""
    path, kind = local_path(source), ""
    if path is None:
        repository, _, kind = str(source).partition(":")
        kind = kind or DEFAULT_QUANTIZATION
        spellings = dict.fromkeys([kind.upper(), kind.lower()])
        try:
            path = download(repository, [f"*[-._]{spelling}.gguf" for spelling in spellings])
        except (NotFoundError, StorageError) as error:
            cure = f"; to build the file yourself: {_BUILD_IT}" if source == DEFAULT_MODEL else ""
            raise type(error)(f"{error}{cure}") from error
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
        from lexel.formats.hf_json import FILE_PATTERNS

        groups = [["config.json"], [*FILE_PATTERNS, "generation_config.json", "model.*.index.json"]]
        return download(str(source), *groups, *([["model*.safetensors"]] if weights else []))
    folder = path if path.is_dir() else path.parent
    if "config.json" not in map(str.lower, _listing(folder)):
        raise NotFoundError(f"{folder} is not a model's folder: it has no config.json")
    return folder


def model_name(source: str | os.PathLike[str]) -> str:
    """The last part of a hub id, or of a safetensors model's folder."""
    path = Path(os.path.abspath(os.path.expanduser(source)))
    return path.parent.name if path.is_file() else path.name


def _listing(folder: Path) -> list[str]:
    with explained(folder):
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
