"""Opening any source as an `Image`. Each is compiled once, into the user's cache folder."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from lexel import _kernel
from lexel._files import explained, find, write_bytes
from lexel.definition import Definition
from lexel.errors import FormatError, InputError, LexelError, UnsupportedError
from lexel.formats import cache as cache_folder
from lexel.formats.binary import MAGIC, Image
from lexel.formats.sources import locate

_Specials = Mapping[str, int] | None
_COMPILER = (
    "definition.py",
    "patterns.py",
    "reference.py",
    "formats/*.py",
    "kernel/*.py",
    "text/*.*",
)


def open_image(
    source: str | os.PathLike[str], revision: str | None, pattern: str | None, specials: _Specials
) -> Image:
    if not isinstance(pattern, str | None) or not isinstance(specials, Mapping | None):
        raise TypeError("pattern is a str, and special_tokens maps each token's text to its id")
    path = _preferred_file(locate(source, revision))
    kind = _kind_of(path)
    if kind in ("bin", "json") and pattern is not None:
        raise InputError(f"{source} has its own pattern; pattern is for .tiktoken and GGUF files")
    if kind == "bin" and specials is None:
        image = Image.open(str(path))
        if image.tables:
            return image
    files, digest = _identity(path, kind)
    options = ascii((digest, pattern, None if specials is None else list(specials.items())))
    entry = cache_folder.entry(files, _compiler_version() + options)
    with suppress(LexelError):  # an entry that is missing or damaged is made anew
        return _shared(entry, source)
    image = Image.compile(_read(path, kind, pattern, specials), os.fspath(source))
    # Files that changed while they were read must not be remembered under their old content.
    if entry == cache_folder.entry(files, _compiler_version() + options):
        with suppress(LexelError):  # a read-only cache only costs time
            write_bytes(entry, image.data[:])
            cache_folder.prune(entry.parent)
            return _shared(entry, source)
    return image


def _shared(entry: Path, source: str | os.PathLike[str]) -> Image:
    """The entry mapped, so that processes share it, under the name that the user knows."""
    image = Image.open(str(entry))
    if not image.tables:
        raise image.damaged("its tables are another kernel's")
    image.name = os.fspath(source)
    return image


def _preferred_file(path: Path) -> Path:
    """Beside Hugging Face's files, a tokenizer.bin may be stale: other programs edit only those."""
    if not path.is_dir() or find(path, "tokenizer.json") or find(path, "vocab.json"):
        return path
    return find(path, "tokenizer.bin") or path


def _kind_of(path: Path) -> str:
    if path.is_dir():
        return "json"
    if not path.is_file():
        raise FormatError(f"{path}: not a regular file")
    with explained(path), path.open("rb") as file:
        head = file.read(64)
    suffix = path.suffix.lower()
    if head.startswith(b"version https://git-lfs"):
        raise FormatError(f"{path}: only a Git LFS pointer; fetch the file with `git lfs pull`")
    if head.startswith(MAGIC):
        return "bin"
    if head.startswith(b"GGUF"):
        return "gguf"
    if suffix in (".bin", ".gguf", ".json", ".tiktoken"):
        return suffix[1:]
    if head.startswith(b"IQ== 0"):  # Meta and others publish rank files as tokenizer.model
        return "tiktoken"
    if suffix == ".model":
        raise UnsupportedError(
            f"{path}: Lexel does not read SentencePiece's own files; "
            "use the model's tokenizer.json or GGUF"
        )
    return "json"


def _identity(path: Path, kind: str) -> tuple[list[Path], str]:
    """The files that decide the tokenizer, or for a GGUF a digest that skips its weights."""
    if kind == "gguf":
        from lexel.formats.gguf_metadata import metadata_digest

        return [], metadata_digest(path)
    if kind == "json":
        from lexel.formats.hf_json import source_files

        return source_files(path), ""
    return [path], ""


def _read(path: Path, kind: str, pattern: str | None, specials: _Specials) -> Definition:
    from lexel.formats import gguf, hf_json, tiktoken

    if kind in ("gguf", "tiktoken"):
        read = gguf.read if kind == "gguf" else tiktoken.read
        return read(path, pattern=pattern, special_tokens=specials)
    definition = hf_json.read(path) if kind == "json" else Image.open(str(path)).definition
    return tiktoken.with_special_tokens(definition, specials) if specials else definition


@cache
def _compiler_version() -> str:
    """A digest of the code that compiles, so that no fix to it is hidden by an old entry."""
    package = Path(__file__).parent.parent
    files = sorted(path for pattern in _COMPILER for path in package.glob(pattern))
    return f"{_kernel.LAYOUT} {_kernel.checksum(b''.join(map(Path.read_bytes, files)))}"
