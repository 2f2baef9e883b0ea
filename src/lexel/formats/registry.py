"""The formats that `lexel.load` reads: how to recognise each, and which module reads it."""

import hashlib
import re
import stat
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from lexel._support.files import explained, find
from lexel.compiler.tokenizer_bin import MAGIC
from lexel.errors import FormatError, NotFoundError, UnsupportedError
from lexel.formats.gguf.metadata import metadata_digest
from lexel.formats.hf.folder import MERGES, TOKENIZER, VOCAB, source_files

if TYPE_CHECKING:
    from lexel.definition import Definition


def digest_of_files(paths: Sequence[Path]) -> str:
    """It depends on the files' names and content, not on their folder, order or dates."""
    digests = []
    for path in paths:
        with explained(path):
            # Hashing would drain a pipe, and never finish with a device.
            if not stat.S_ISREG(path.stat().st_mode):
                raise FormatError(f"{path}: not a regular file")
            with path.open("rb") as file:
                # Most processors have instructions for SHA-256, which makes it hashlib's fastest.
                digests.append((path.name, hashlib.file_digest(file, "sha256").hexdigest()))
    return ascii(sorted(digests))


@dataclass(frozen=True)
class Format:
    # A module with `read(path, *, pattern, special_tokens)`. It is imported only to compile.
    reader: str
    suffix: str  # decides where no format's `magic` matches, so that damage gets the right error
    magic: bytes = b"(?!)"  # a regex for the file's first bytes
    in_folder: tuple[str, ...] = ()  # the names that it has in a model's folder
    takes_pattern: bool = False  # whether the file can lack its split pattern
    # Changes whenever the tokenizer does; the cache of compiled files is keyed by it.
    digest: Callable[[Path], str] = lambda path: digest_of_files([path])

    def read(
        self, path: Path, pattern: str | None, special_tokens: Mapping[str, int] | None
    ) -> "Definition":
        read: Callable[..., Definition] = import_module(self.reader).read
        return read(path, pattern=pattern, special_tokens=special_tokens)


HUGGING_FACE = Format(
    "lexel.formats.hf.reader",
    ".json",
    in_folder=(TOKENIZER, VOCAB),
    digest=lambda path: digest_of_files(source_files(path)),
)
COMPILED = Format("lexel.formats.recompile", ".bin", re.escape(MAGIC), ("tokenizer.bin",))

# In a folder the first wins: beside Hugging Face's files, which other programs edit, a
# tokenizer.bin may be stale.
FORMATS = (
    HUGGING_FACE,
    COMPILED,
    Format(
        "lexel.formats.gguf.reader", ".gguf", b"GGUF", takes_pattern=True, digest=metadata_digest
    ),
    # Meta and others publish rank files as tokenizer.model.
    Format("lexel.formats.tiktoken.reader", ".tiktoken", b"IQ== 0", takes_pattern=True),
)


def recognise(path: Path) -> tuple[Format, Path]:
    """The format of a file or folder, and the file to read."""
    if path.is_dir():
        return _recognise_folder(path)
    if not path.is_file():
        raise FormatError(f"{path}: not a regular file")
    with explained(path), path.open("rb") as file:
        head = file.read(64)
    if head.startswith(b"version https://git-lfs"):
        raise FormatError(f"{path}: only a Git LFS pointer; fetch the file with `git lfs pull`")
    found = [format for format in FORMATS if re.match(format.magic, head)]
    found += [format for format in FORMATS if path.suffix.lower() == format.suffix]
    if not found and path.suffix.lower() == ".model":
        raise UnsupportedError(
            f"{path}: Lexel does not read SentencePiece's own files; "
            "use the model's tokenizer.json or GGUF"
        )
    return found[0] if found else HUGGING_FACE, path


def _recognise_folder(folder: Path) -> tuple[Format, Path]:
    for name in (name for format in FORMATS for name in format.in_folder):
        if path := find(folder, name):
            return recognise(path)
    for name, kind in (("vocab.txt", "WordPiece"), ("tokenizer.model", "SentencePiece's format")):
        if path := find(folder, name):
            raise UnsupportedError(
                f"{path}: {kind} is not supported; Lexel needs a BPE {TOKENIZER}"
            )
    raise NotFoundError(f"{folder}: holds no {TOKENIZER}, nor {VOCAB} with {MERGES}")
