"""One input file: what its name says, and opening it, here, remote, or in a zip archive."""

import io
import logging
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, BinaryIO, cast

import msgspec

from lexel._support.files import explained
from lexel.corpus.read.urls import is_remote, remote
from lexel.errors import FormatError, StorageError

# A number in a manifest or a checkpoint. The bounds are checked when the file is read.
Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]

CSV_KINDS = ("csv", "quoted", "unquoted")  # the first is told by the file itself
KINDS = ("jsonl", "json", "parquet", "arrow", *CSV_KINDS, "text", "lines")
_KIND_OF_SUFFIX = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),  # which reads arrays too
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".feather"], "arrow"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".txt", ".text", ".md"], "text"),
}
_CODEC_OF_SUFFIX = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
_REMOTE_BLOCK_BYTES = 8 << 20

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """One input file."""

    path: str  # absolute, or a URL without its password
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
    def is_csv(self) -> bool:
        return self.kind in CSV_KINDS

    @property
    def is_zipped(self) -> bool:
        return False

    @property
    def seekable(self) -> bool:
        # Not every web server answers a request for a range, but Parquet cannot do without.
        return self.kind == "parquet" or not self.path.startswith(("http://", "https://"))

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with explained(self.name), open(self.path, "rb") as file:
            yield file
            # Only the size is compared: each node of a cluster may have a copy of another age.
            if os.fstat(file.fileno()).st_size != self.size:
                raise StorageError(f"{self.name}: the file changed while it was read")


@dataclass(frozen=True)
class Remote(Source):
    """A file at a URL."""

    url: str = field(kw_only=True, repr=False)  # with its password, so it is never shown or stored

    @contextmanager
    def connected(self) -> Iterator[tuple[Any, str]]:
        """Its file system, and its path there."""
        with remote(self.url) as (system, path):
            if system.protocol != "ftp":
                yield system, path
                return
        # An open file passes from thread to thread, and FTP does one transfer on a connection.
        with remote(self.url, skip_instance_cache=True) as (own, path):
            own.dircache = system.dircache  # or each file would list its folder again
            yield own, path

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        # Our reads are large already, and reading ahead would fetch other workers' bytes.
        options: dict[str, object] = {"cache_type": "none"} if self.seekable else {"block_size": 0}
        if self.seekable and self.codec:  # one reader takes it all, in small reads
            options = {"cache_type": "readahead", "block_size": _REMOTE_BLOCK_BYTES}
        with self.connected() as (system, path), system.open(path, **options) as file:
            yield file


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
    if not isinstance(archive, Remote):
        return zipfile.ZipFile(archive.path)
    with archive.connected() as (system, path):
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
    bare = re.split(r"::|\?", path.partition("://")[2])[0] if is_remote(path) else path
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


def warn_of_repeats(paths: Iterable[str]) -> None:
    """A file may also come again through a link, or by another spelling of its path."""
    seen = set()
    for path in paths:
        identity: object = path
        if not is_remote(path) or path.startswith("file://"):
            try:
                status = os.stat(local := path.removeprefix("file://"))
                identity = (status.st_dev, status.st_ino or path)
            except OSError:  # it is in a zip archive
                identity = os.path.realpath(local)
        if identity in seen:
            _log.warning("the inputs name %r more than once, so it is read again", shown(path))
            return
        seen.add(identity)
