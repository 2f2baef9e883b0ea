"""`manifest.json`: what a folder of shards holds, and how it was made."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

from lexel._support.files import read_json, write_json
from lexel.corpus.read.inputs import Source
from lexel.errors import FormatError, UnsupportedError

MANIFEST = "manifest.json"
UNFINISHED = ".unfinished"  # the folder of a run that has not ended
VERSION = 1
DTYPES = {"megatron": ("uint16", "int32"), "npy": ("uint16", "uint32")}

Record = TypeVar("Record")


@dataclass(frozen=True)
class ChatSettings:
    template: str  # its checksum
    date: str  # what the template takes for today


@dataclass(frozen=True)
class Settings:
    """All that decides the output, besides the inputs and the tokenizer."""

    format: str
    dtype: str
    shard_tokens: int
    field: str
    prefix: tuple[int, ...]  # the ids before each document
    suffix: tuple[int, ...]  # and after it
    dedup: bool
    chat: ChatSettings | None


@dataclass(frozen=True)
class Contents:
    """What a file holds."""

    size: int
    xxh3: str


@dataclass(frozen=True)
class Shard:
    documents: int
    tokens: int
    files: Mapping[str, Contents]


@dataclass(frozen=True)
class Manifest:
    """The record of a finished folder of shards."""

    fingerprint: str
    vocab_size: int
    settings: Settings
    inputs: tuple[Source, ...]
    documents: int = 0
    tokens: int = 0
    duplicates: int = 0  # documents that were dropped
    skipped: int = 0  # bad records
    shards: tuple[Shard, ...] = ()


def holds_shards(folder: Path) -> bool:
    """Whether `folder` was written by `shard`, be it whole or not."""
    with suppress(OSError):
        if (folder / UNFINISHED).is_dir() or any(folder.glob("shard-00000.*")):
            return True
        with (folder / MANIFEST).open("rb") as file:
            return b'"lexel-shards"' in file.read(64)
    return False


def write_record(path: Path, record: Any) -> None:
    write_json(path, {"format": "lexel-shards", "version": VERSION, **asdict(record)})


def read_record(path: Path, kind: type[Record]) -> Record:
    value = read_json(path)
    if not isinstance(value, dict) or value.get("format") != "lexel-shards":
        raise FormatError(f"{path}: not written by lexel shard")
    if value.get("version") != VERSION:
        problem = f"format version {value.get('version')!r:.20}, but this Lexel reads {VERSION}"
        raise UnsupportedError(f"{path}: {problem}; upgrade Lexel")
    record: Record = _typed(value, kind, path, "")
    return record


def read_manifest(path: Path) -> Manifest:
    manifest = read_record(path, Manifest)
    if manifest.settings.dtype not in DTYPES.get(manifest.settings.format, ()):
        raise FormatError(f"{path}: damaged (an unknown format or dtype)")
    for count in ("documents", "tokens"):
        if getattr(manifest, count) != sum(getattr(shard, count) for shard in manifest.shards):
            raise FormatError(f"{path}: damaged (the shards' {count} do not add up)")
    return manifest


def _typed(value: Any, kind: Any, path: Path, key: str) -> Any:
    """The JSON `value` as an instance of the annotation `kind`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None else _typed(value, arguments[0], path, key)
    if origin is tuple and isinstance(value, list):
        return tuple(_typed(item, arguments[0], path, key) for item in value)
    if origin is Mapping and isinstance(value, dict):
        return {name: _typed(item, arguments[1], path, key) for name, item in value.items()}
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        return kind(*(_typed(value.get(f.name), f.type, path, f.name) for f in fields(kind)))
    if type(value) is kind and (kind is not int or 0 <= value < 1 << 62):
        return value
    raise FormatError(f'{path}: damaged ("{key}" is missing or wrong)')
