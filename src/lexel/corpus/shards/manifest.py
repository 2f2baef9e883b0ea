"""`manifest.json`: what a folder of shards holds, and how it was made."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import xxhash

from lexel._support.files import explained, read_json, write_json
from lexel._support.validation import validated
from lexel.corpus.read.source import Count, Source
from lexel.errors import FormatError, UnsupportedError

MANIFEST = "manifest.json"
UNFINISHED = ".unfinished"  # the folder of a run that has not ended
HOLDOUT = "holdout"  # the folder of the documents that were set aside
VERSION = 1
DTYPES = {"megatron": ("uint16", "int32"), "npy": ("uint16", "uint32")}  # narrow and wide
_BLOCK_BYTES = 1 << 20

Stored = TypeVar("Stored")


@dataclass(frozen=True)
class ChatSettings:
    template: str  # the checksum of the chat template
    date: str  # what the template takes for today


@dataclass(frozen=True)
class Settings:
    """All that decides the output, besides the inputs and the tokenizer."""

    format: str
    dtype: str
    shard_tokens: Count
    field: str
    prefix: tuple[Count, ...]  # the ids before each document
    suffix: tuple[Count, ...]  # and after it
    dedup: bool
    chat: ChatSettings | None
    holdout: float | None = None  # the share of the documents that is set aside
    is_holdout: bool | None = None  # whether these are they


@dataclass(frozen=True)
class Contents:
    """A file's size and checksum."""

    size: Count
    xxh3: str


@dataclass(frozen=True)
class Shard:
    documents: Count
    tokens: Count
    files: Mapping[str, Contents]


@dataclass(frozen=True)
class Manifest:
    """What a finished folder of shards holds, and how it was made."""

    fingerprint: str
    vocab_size: Count
    settings: Settings
    inputs: tuple[Source, ...]
    documents: Count
    tokens: Count
    duplicates: Count  # documents that were dropped
    skipped: Count  # bad records
    shards: tuple[Shard, ...]


def blocks(path: Path) -> Iterator[bytes]:
    with explained(path), path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def contents_of(path: Path) -> Contents:
    checksum, size = xxhash.xxh3_64(), 0
    for block in blocks(path):
        checksum.update(block)
        size += len(block)
    return Contents(size, checksum.hexdigest())


def damaged(path: Path | str) -> FormatError:
    """The error for a file that is not what a manifest or a checkpoint says it is."""
    return FormatError(f"{path}: lost or changed since it was written")


def holds_shards(folder: Path) -> bool:
    """Whether `folder` was written by `shard`, finished or not."""
    with suppress(OSError):
        if (folder / UNFINISHED).is_dir() or any(folder.glob("shard-00000.*")):
            return True
        with (folder / MANIFEST).open("rb") as file:
            return b'"lexel-shards"' in file.read(64)
    return False


def write_stored(path: Path, value: Any) -> None:
    """Write a manifest or a checkpoint, under the name and version of the format."""
    fields = msgspec.to_builtins(value)
    if isinstance(value, Manifest):
        fields["settings"] = _filled(fields["settings"])
        fields["inputs"] = list(map(_filled, fields["inputs"]))
    write_json(path, {"format": "lexel-shards", "version": VERSION, **fields})


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    """A field that came after the first release is written only where it says something."""
    return {name: value for name, value in fields.items() if value is not None or name == "chat"}


def read_stored(path: Path, kind: type[Stored]) -> Stored:
    value = read_json(path)
    if not isinstance(value, dict) or value.get("format") != "lexel-shards":
        raise FormatError(f"{path}: not written by lexel shard")
    if value.get("version") != VERSION:
        problem = f"format version {value.get('version')!r:.20}, but this Lexel reads {VERSION}"
        raise UnsupportedError(f"{path}: {problem}; upgrade Lexel")
    return validated(value, kind, f"{path}: damaged")


def read_manifest(path: Path) -> Manifest:
    manifest = read_stored(path, Manifest)
    if manifest.settings.dtype not in DTYPES.get(manifest.settings.format, ()):
        raise FormatError(f"{path}: damaged (an unknown format or dtype)")
    for count in ("documents", "tokens"):
        if getattr(manifest, count) != sum(getattr(shard, count) for shard in manifest.shards):
            raise FormatError(f"{path}: damaged (the shards' {count} do not add up)")
    return manifest


def shapes_of(manifest: Manifest) -> list[str]:
    """Those that the records had, if they were conversations."""
    return sorted({shape for source in manifest.inputs for shape in source.shapes or ()})


def describe(manifest: Manifest) -> dict[str, object]:
    """The facts that `lexel inspect` shows."""
    names = ("documents", "tokens", "duplicates", "skipped", "fingerprint", "vocab_size")
    files = [contents for shard in manifest.shards for contents in shard.files.values()]
    return {
        **{name: getattr(manifest, name) for name in names},
        **_filled(asdict(manifest.settings)),
        "inputs": len(manifest.inputs),
        "input_bytes": sum(source.size for source in manifest.inputs),
        "by_input": [
            {"path": one.name, "documents": one.documents, "tokens": one.tokens}
            for one in manifest.inputs
            if one.tokens is not None
        ],
        **({"shapes": shapes} if (shapes := shapes_of(manifest)) else {}),
        "shards": len(manifest.shards),
        "shard_bytes": sum(contents.size for contents in files),
    }
