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
from lexel._support.text_decoding import Transcoder
from lexel.compiler.tokenizer_bin import MAGIC
from lexel.errors import FormatError, NotFoundError
from lexel.formats.gguf.metadata import metadata_digest
from lexel.formats.hf import folder as names

if TYPE_CHECKING:
    from lexel.definition import Definition

_HEAD_BYTES = 1 << 14  # room for a rank file's longest line, in UTF-16


def digest_of_files(paths: Sequence[Path]) -> str:
    """It depends on the files' names and content, not on their folder, order or dates."""
    digests = []
    for path in paths:
        with explained(path), _open_regular(path) as file:
            # Most processors have instructions for SHA-256, which makes it hashlib's fastest.
            digests.append((path.name, hashlib.file_digest(file, "sha256").hexdigest()))
    return ascii(sorted(digests))


def _digest_with_settings(path: Path) -> str:
    return digest_of_files(names.source_files(path))


@dataclass(frozen=True)
class Format:
    reader: str  # a module whose `read(path)` gives a `Definition`; imported only to compile
    suffix: str  # decides where no format's `magic` matches, so that damage gets the right error
    magic: bytes = b"(?!)"  # a regex for the file's first bytes; text comes as UTF-8 with no BOM
    # The ways to find it in a model's folder: the file to read, then any that must be beside it.
    in_folder: tuple[tuple[str, ...], ...] = ()
    options: tuple[str, ...] = ()  # the arguments of `lexel.load` that `read` takes too
    # Changes whenever the tokenizer does; the cache of compiled files is keyed by it.
    digest: Callable[[Path], str] = lambda path: digest_of_files([path])
    as_folder: "Format | None" = None  # takes over when the source is the file's folder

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
    in_folder=((names.TOKENIZER,), (names.VOCAB, names.MERGES)),
    digest=_digest_with_settings,
    as_folder=Format("lexel.formats.hf.amendments", "", digest=_digest_with_settings),
)
COMPILED = Format("lexel.compiler.tokenizer_bin", ".bin", re.escape(MAGIC), ((names.COMPILED,),))

# In a folder the first wins: beside Hugging Face's files, which other programs edit, a
# tokenizer.bin may be stale.
FORMATS = (
    HUGGING_FACE,
    COMPILED,
    Format(
        "lexel.formats.gguf.reader", ".gguf", b"GGUF", options=("pattern",), digest=metadata_digest
    ),
    Format(
        "lexel.formats.tekken",
        ".json",
        rb'(?s)\s*\{.*"token_(?:bytes|str)"\s*:\s*"',
        in_folder=((names.TEKKEN,),),
        digest=_digest_with_settings,
    ),
    Format(
        "lexel.formats.sentencepiece.reader",
        ".model",
        rb"(?s)\n..?\n.{2,200}[\x15\x18]",  # the first piece: its text, then its score or type
        in_folder=tuple((name,) for name in names.SENTENCEPIECE),
        as_folder=Format("lexel.formats.sentencepiece.folder", "", digest=_digest_with_settings),
    ),
    # Meta publishes rank files as tokenizer.model, so a folder's is found by that name too.
    Format(
        "lexel.formats.tiktoken.reader",
        ".tiktoken",
        rb"\s*[A-Za-z0-9+/=]+[ \t]+[0-9]+[ \t]*(?:[\r\n]|\Z)",
        in_folder=((names.KIMI,),),
        options=("pattern", "special_tokens"),
        digest=_digest_with_settings,
    ),
    Format(
        "lexel.formats.hf.vocab_txt",
        ".txt",
        rb"(?s)(?:.*[\r\n])?\[(?:PAD|UNK)\][ \t]*[\r\n]",
        in_folder=((names.WORDPIECE,),),
        digest=_digest_with_settings,
    ),
)


def recognise(source: Path) -> tuple[Format, Path]:
    """The format of a file or folder, and the file to read."""
    path = _file_in(source) if source.is_dir() else source
    with explained(path), _open_regular(path) as file:
        head = Transcoder(file.read(_HEAD_BYTES), str(path)).head
    if head.startswith(b"version https://git-lfs"):
        raise FormatError(f"{path}: only a Git LFS pointer; fetch the file with `git lfs pull`")
    if head.startswith(names.UNFINISHED):
        raise FormatError(
            f"{path.parent}: a save into this folder was stopped or is still running; save again, "
            f"or load {path.with_name(names.COMPILED)}, which holds the whole new tokenizer"
        )
    by_content = (format for format in FORMATS if re.match(format.magic, head))
    by_suffix = (format for format in FORMATS if path.suffix.lower() == format.suffix)
    format = next(by_content, None) or next(by_suffix, HUGGING_FACE)
    return format if path == source else format.as_folder or format, path


def _open_regular(path: Path) -> BufferedReader:
    """Reading would drain a pipe, and never finish with a device."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise FormatError(f"{path}: not a regular file")
    return path.open("rb")


def _file_in(folder: Path) -> Path:
    for name, *others in (way for format in FORMATS for way in format.in_folder):
        if (path := find(folder, name)) and all(find(folder, other) for other in others):
            return path
    raise NotFoundError(
        f"{folder}: holds no {names.TOKENIZER}, nor {names.VOCAB} with {names.MERGES}, nor "
        f"{names.WORDPIECE}, {names.TEKKEN}, {names.KIMI} or a SentencePiece model"
    )
