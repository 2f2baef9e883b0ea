"""One input file: what its name says, and opening it, here, remote, or in a zip archive."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, BinaryIO, cast

import msgspec

from lexel._support.files import explained
from lexel.errors import FormatError, LexelError, StorageError

# A number in a manifest or a checkpoint. The bounds are checked when the file is read.
Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]

KINDS = ("jsonl", "json", "parquet", "arrow", "csv", "text", "lines")
_KIND_OF_SUFFIX = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),  # which reads arrays too
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".feather"], "arrow"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".txt", ".text", ".md"], "text"),
}
_CODEC_OF_SUFFIX = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
_REMOTE_BLOCK_BYTES = 8 << 20


@dataclass(frozen=True)
class Source:
    """One input file."""

    path: str  # absolute, or a URL
    kind: str  # one of KINDS
    size: Count
    version: str  # changes when the file does
    # What the file gave. Only a manifest has these, and an old one does not.
    documents: Count | None = field(default=None, compare=False, repr=False)
    tokens: Count | None = field(default=None, compare=False, repr=False)
    shapes: tuple[str, ...] | None = field(default=None, compare=False, repr=False)

    @property
    def name(self) -> str:
        return shown(self.path)

    @property
    def codec(self) -> str | None:
        return _CODEC_OF_SUFFIX.get(split_name(self.path)[1])

    @property
    def has_fields(self) -> bool:
        """Whether it holds records, and not bare text."""
        return self.kind not in ("text", "lines")

    @property
    def is_zipped(self) -> bool:
        return False

    @property
    def seekable(self) -> bool:
        # Not every web server answers a request for a range, but Parquet cannot do without.
        return self.kind == "parquet" or not self.path.startswith(("http://", "https://"))

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if is_remote(self.path):
            # Our reads are large already, and reading ahead would fetch other workers' bytes.
            options: dict[str, object] = (
                {"cache_type": "none"} if self.seekable else {"block_size": 0}
            )
            if self.seekable and self.codec:  # one reader takes it all, in small reads
                options = {"cache_type": "readahead", "block_size": _REMOTE_BLOCK_BYTES}
            with remote(self.path) as (system, path), system.open(path, **options) as file:
                yield file
        else:
            with explained(self.name), open(self.path, "rb") as file:
                yield file
                # Only the size is compared: each node of a cluster may have a copy of another age.
                if os.fstat(file.fileno()).st_size != self.size:
                    raise StorageError(f"{self.name}: the file changed while it was read")


@dataclass(frozen=True)
class Member(Source):
    """A file in a zip archive. Its path goes on from the archive's."""

    archive: Source = field(kw_only=True, repr=False)

    @property
    def seekable(self) -> bool:
        return False  # each seek would inflate it again from its start

    @property
    def is_zipped(self) -> bool:
        return True

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with explained(self.name), _unzipping(self.name):
            archive = open_zip(self.archive)
            try:
                file = archive.open(self.path[len(self.archive.path) + 1 :])
            except RuntimeError as error:  # a password, or a method that zipfile lacks
                cause = f"cannot be unzipped here ({str(error).rpartition('>')[2].strip()})"
                raise FormatError(cause, place=self.name) from None
            with file:
                yield cast(BinaryIO, file)


@dataclass(frozen=True)
class Alias(Source):
    """Bytes that go by another name than a file's: standard input, or records from Python."""

    content: bytes | Source = field(kw_only=True, repr=False)

    @property
    def name(self) -> str:
        return self.path

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        held = self.content
        with io.BytesIO(held) if isinstance(held, bytes) else held.open() as file:
            yield file


def open_zip(archive: Source) -> zipfile.ZipFile:
    """Kept open, as listing it again for each member would be quadratic. Threads can share it."""
    with explained(archive.name), _unzipping(archive.name):
        return _open_zip(archive, os.getpid())  # a forked child would share the file's position


@lru_cache(4)
def _open_zip(archive: Source, process: int) -> zipfile.ZipFile:
    if not is_remote(archive.path):
        return zipfile.ZipFile(archive.path)
    with remote(archive.path) as (system, path):
        return zipfile.ZipFile(system.open(path))


@contextmanager
def _unzipping(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError) as error:
        raise FormatError(f"cut short, damaged or not zip ({error})", place=name) from None


def shown(path: str) -> str:
    """A source's path as messages give it."""
    return path.removeprefix(os.getcwd() + os.sep)


def split_name(path: str) -> tuple[str, str]:
    """A file's stem and suffix in lower case, less a URL's `?query` or `::archive`."""
    bare = re.split(r"::|\?", path)[0] if is_remote(path) else path
    return os.path.splitext(os.path.basename(bare).lower())


def kind_by_name(path: str) -> str:
    stem, suffix = split_name(path)
    return _KIND_OF_SUFFIX.get(
        os.path.splitext(stem)[1] if suffix in _CODEC_OF_SUFFIX else suffix, ""
    )


def is_packed(path: str) -> bool:
    """Whether the name says that the file's bytes are no text as they stand."""
    is_table = kind_by_name(path) in ("parquet", "arrow")
    return is_table or split_name(path)[1] in (*_CODEC_OF_SUFFIX, ".zip")


def is_remote(path: str) -> bool:
    return "://" in path


@contextmanager
def remote(url: str, action: str = "read", **options: object) -> Iterator[tuple[Any, str]]:
    """The file system of `url`, and the path there. Errors in the block come to name `url`."""
    import fsspec

    try:
        with explained(url, action):
            yield fsspec.url_to_fs(url, **options)
    except LexelError:
        raise
    except Exception as error:  # every back end has errors of its own
        raise StorageError(f"cannot {action} {url}: {' '.join(str(error).split())}") from error
