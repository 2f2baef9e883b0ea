"""The formats that `lexel.load` reads: how to recognise each, and which module reads it."""

import hashlib
import re
import stat
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from io import BufferedReader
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
        with explained(path), _open_regular(path) as file:
            # Most processors have instructions for SHA-256, which makes it hashlib's fastest.
            digests.append((path.name, hashlib.file_digest(file, "sha256").hexdigest()))
    return ascii(sorted(digests))


@dataclass(frozen=True)
class Format:
    reader: str  # a module whose `read(path)` gives a `Definition`; imported only to compile
    suffix: str  # decides where no format's `magic` matches, so that damage gets the right error
    magic: bytes = b"(?!)"  # a regex for the file's first bytes
    # The ways to find it in a model's folder: the file to read, then any that must be beside it.
    in_folder: tuple[tuple[str, ...], ...] = ()
    options: tuple[str, ...] = ()  # the arguments of `lexel.load` that `read` takes too
    # Changes whenever the tokenizer does; the cache of compiled files is keyed by it.
    digest: Callable[[Path], str] = lambda path: digest_of_files([path])

    def read(
        self, path: Path, pattern: str | None, special_tokens: Mapping[str, int] | None
    ) -> "Definition":
        given = {"pattern": pattern, "special_tokens": special_tokens}
        read: Callable[..., Definition] = import_module(self.reader).read
        definition = read(path, **{name: given[name] for name in self.options})
        return definition.with_special_tokens(special_tokens or {})


HUGGING_FACE = Format(
    "lexel.formats.hf.tokenizer_json",
    ".json",
    in_folder=((TOKENIZER,), (VOCAB, MERGES)),
    digest=lambda path: digest_of_files(source_files(path)),
)
COMPILED = Format("lexel.compiler.tokenizer_bin", ".bin", re.escape(MAGIC), (("tokenizer.bin",),))

# In a folder the first wins: beside Hugging Face's files, which other programs edit, a
# tokenizer.bin may be stale.
FORMATS = (
    HUGGING_FACE,
    COMPILED,
    Format(
        "lexel.formats.gguf.reader", ".gguf", b"GGUF", options=("pattern",), digest=metadata_digest
    ),
    # Meta and others publish rank files as tokenizer.model.
    Format(
        "lexel.formats.tiktoken.reader",
        ".tiktoken",
        b"IQ== 0",
        options=("pattern", "special_tokens"),
    ),
)


def recognise(path: Path) -> tuple[Format, Path]:
    """The format of a file or folder, and the file to read."""
    if path.is_dir():
        path = _file_in(path)
    with explained(path), _open_regular(path) as file:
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


def _open_regular(path: Path) -> BufferedReader:
    """Reading would drain a pipe, and never finish with a device."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise FormatError(f"{path}: not a regular file")
    return path.open("rb")


def _file_in(folder: Path) -> Path:
    for name, *others in (names for format in FORMATS for names in format.in_folder):
        if (path := find(folder, name)) and all(find(folder, other) for other in others):
            return path
    for name, kind in (("vocab.txt", "WordPiece"), ("tokenizer.model", "SentencePiece's format")):
        if path := find(folder, name):
            raise UnsupportedError(
                f"{path}: {kind} is not supported; Lexel needs a BPE {TOKENIZER}"
            )
    raise NotFoundError(f"{folder}: holds no {TOKENIZER}, nor {VOCAB} with {MERGES}")
