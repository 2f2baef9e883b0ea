"""Finding a corpus's files, here or remote, and opening them."""

import glob
import logging
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Annotated, Any, BinaryIO

import msgspec

from lexel._support.files import explained
from lexel.errors import InputError, LexelError, NotFoundError, StorageError

Inputs = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Ignore = Callable[[Path], bool]
# A number in a manifest or a checkpoint. The bounds are checked when the file is read.
Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 62)]

KINDS = ("jsonl", "parquet", "csv", "text", "lines")
_KIND_OF_SUFFIX = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".txt", ".text", ".md"], "text"),
}
_CODEC_OF_SUFFIX = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
_REMOTE_BLOCK_BYTES = 8 << 20
_NOTICES = ("readme", "license", "licence")
# What fsspec's back ends call the fact that changes when a file does.
_VERSION_KEYS = ("ETag", "etag", "blob_id", "mtime", "LastModified", "last_modified", "updated")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """One input file."""

    path: str  # absolute, or a URL
    kind: str  # one of KINDS
    size: Count
    version: str  # changes when the file does

    @property
    def name(self) -> str:
        return shown(self.path)

    @property
    def codec(self) -> str | None:
        return _CODEC_OF_SUFFIX.get(_file_name(self.path).suffix)

    @property
    def has_fields(self) -> bool:
        """Whether whole records can be read from it, and not only one text of each."""
        return self.kind in ("jsonl", "parquet")

    @property
    def is_named_for_its_kind(self) -> bool:
        return _kind_of(self.path) == self.kind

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


def shown(path: str) -> str:
    """A source's path as messages give it."""
    return path.removeprefix(os.getcwd() + os.sep)


def find_sources(
    inputs: Inputs, *, read_as: str | None = None, ignore: Ignore | None = None
) -> list[Source]:
    """The files that `inputs` name, in that order; a folder's or a glob's come sorted by name.

    `read_as` overrides what the files' names say. `ignore` filters folders and globs.
    """
    if read_as is not None and read_as not in KINDS:
        raise InputError(f"cannot read files as {read_as!r}; choose from {', '.join(KINDS)}")
    names = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not names:
        raise InputError("no input: name at least one file, folder or glob")
    sources = []
    for name in (os.fspath(given) for given in names):
        if not isinstance(name, str):
            raise TypeError(f"an input must be a str or a Path, not {type(name).__name__}")
        matches = _remote_matches(name) if is_remote(name) else _local_matches(name, ignore)
        found = []
        for match in matches:
            found += [match] if isinstance(match, Source) else _corpus_files(match, name, read_as)
        if not found:
            raise NotFoundError(f"{name}: no such file, or no corpus file in it or matching it")
        sources += [Source(s.path, read_as or s.kind or "text", s.size, s.version) for s in found]
    return sources


def _file_name(path: str) -> PurePath:
    """`path` in lower case, less a URL's `?query` or `::archive`, to look at its suffixes."""
    return PurePath((re.split(r"::|\?", path)[0] if is_remote(path) else path).lower())


def _kind_of(path: str) -> str:
    name = _file_name(path)
    if name.suffix in _CODEC_OF_SUFFIX:
        name = name.with_suffix("")
    return _KIND_OF_SUFFIX.get(name.suffix, "")


def _corpus_files(files: list[Source], name: str, read_as: str | None) -> list[Source]:
    """Those of a folder's files that hold documents."""
    if read_as:
        return files
    has_records = any(file.kind not in ("", "text") for file in files)
    kept: list[Source] = []
    others: list[Source] = []
    for file in files:
        describes_the_rest = has_records and _file_name(file.path).stem in _NOTICES
        (kept if file.kind and not describes_the_rest else others).append(file)
    if others and not kept:
        raise InputError(
            f"no file's name says how to read it ({others[0].name}, for one)",
            place=name,
            option="read_as",
            suggestion="text",
        )
    if others:
        message = "left out %d of the %d files in %r as no part of the corpus, such as %r"
        _log.warning(message, len(others), len(files), name, others[0].name)
    return kept


def _local_matches(name: str, ignore: Ignore | None) -> Iterator[Source | list[Source]]:
    """Each file that `name` matches, and the list of files of each folder."""
    name = os.path.expanduser(name)
    literal = os.path.lexists(name)

    def wanted(paths: Iterable[str]) -> list[str]:
        return sorted(path for path in paths if not (ignore and ignore(Path(path))))

    for match in [name] if literal else wanted(glob.glob(name, recursive=True)):
        if not os.path.isdir(match):
            yield _local_source(match)
        elif literal or "**" not in name:  # "**" has matched a folder's files already
            with explained(match):
                paths = wanted(_walk(match, frozenset()))
            yield [_local_source(path) for path in paths]


def _walk(folder: str, parents: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in parents:  # a link that loops
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, parents | {real})
        elif entry.is_file() or entry.is_symlink():
            yield entry.path


def _local_source(path: str) -> Source:
    with explained(path):
        status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: not a regular file; a pipe cannot be read twice, so save it")
    version = str(status.st_mtime_ns)
    return Source(str(Path(path).absolute()), _kind_of(path), status.st_size, version)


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


def _remote_matches(url: str) -> Iterator[Source | list[Source]]:
    with remote(url) as (system, path):
        _, chained, container = url.partition("::")

        def source(path: str, facts: dict[str, Any]) -> Source:
            version = next((str(facts[key]) for key in _VERSION_KEYS if facts.get(key)), "")
            address = system.unstrip_protocol(path) + chained + container
            return Source(address, _kind_of(path), facts["size"] or 0, version)

        is_glob = glob.has_magic(path.partition("?")[0] if is_remote(path) else path)
        matches = system.glob(path, detail=True) if is_glob else {path: system.info(path)}
        for match, facts in sorted(matches.items()):
            if facts["type"] != "directory":
                yield source(match, facts)
            elif "**" not in path:
                files = sorted(system.find(match, detail=True).items())
                yield [source(*file) for file in files if "/." not in file[0][len(match) :]]
