"""Finding a corpus's files, here or remote, and opening them."""

import glob
import logging
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from lexel._files import explained
from lexel.errors import InputError, LexelError, NotFoundError, StorageError

Inputs = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

KINDS = ("jsonl", "parquet", "csv", "text", "lines")
_KIND_OF_SUFFIX = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".txt", ".text", ".md"], "text"),
}
_CODEC_OF_SUFFIX = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
# What fsspec's back ends call the fact that changes when a file does.
_VERSION_KEYS = ("ETag", "etag", "blob_id", "mtime", "LastModified", "last_modified", "updated")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """One input file."""

    path: str  # absolute, or a URL
    kind: str  # one of KINDS
    size: int
    version: str  # changes when the file does

    @property
    def name(self) -> str:
        """The path as messages show it."""
        return self.path.removeprefix(os.path.join(os.getcwd(), ""))

    @property
    def codec(self) -> str | None:
        return _CODEC_OF_SUFFIX.get(PurePath(self.path).suffix.lower())

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if _is_remote(self.path):
            # Reads are large already; reading ahead would fetch other workers' bytes.
            with _remote(self.path) as (system, path), system.open(path, cache_type="none") as file:
                yield file
        else:
            with explained(self.name), open(self.path, "rb") as file:
                yield file


def find_sources(
    inputs: Inputs, *, read_as: str | None = None, outside: Path | None = None
) -> list[Source]:
    """The files that `inputs` name, in that order; a folder's or a glob's come sorted by name.

    `read_as` overrides what the files' names say. No file in the folder `outside` is found.
    """
    if read_as is not None and read_as not in KINDS:
        raise InputError(f"cannot read files as {read_as!r}; choose from {', '.join(KINDS)}")
    names = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not names:
        raise InputError("no input: name at least one file, folder or glob")
    sources = []
    for name in map(os.fspath, names):
        if not isinstance(name, str):
            raise TypeError(f"an input must be a str or a Path, not {type(name).__name__}")
        matches = _remote_matches(name) if _is_remote(name) else _local_matches(name, outside)
        found = []
        for match in matches:
            found += [match] if isinstance(match, Source) else _corpus_files(match, name, read_as)
        if not found:
            raise NotFoundError(f"{name}: no such file, or no corpus file in it or matching it")
        sources += [Source(s.path, read_as or s.kind or "text", s.size, s.version) for s in found]
    return sources


def _kind_of(path: str) -> str:
    name = PurePath(path.lower())
    if name.suffix in _CODEC_OF_SUFFIX:
        name = name.with_suffix("")
    return _KIND_OF_SUFFIX.get(name.suffix, "")


def _corpus_files(files: list[Source], name: str, read_as: str | None) -> list[Source]:
    """Those of a folder's files that hold documents."""
    if read_as:
        return files
    has_records = any(file.kind not in ("", "text") for file in files)
    kept, others = [], []
    for file in files:
        describes_the_rest = has_records and PurePath(file.path).stem.lower() == "readme"
        (kept if file.kind and not describes_the_rest else others).append(file)
    if others and not kept:
        raise InputError(
            f"{name}: no file's name says how to read it ({others[0].name}, for one); "
            "say how with --read-as"
        )
    if others:
        message = "%s: left out %d of %d files as no part of the corpus, such as %s"
        _log.warning(message, name, len(others), len(files), others[0].name)
    return kept


def _local_matches(name: str, outside: Path | None) -> Iterator[Source | list[Source]]:
    """Each file that `name` matches, and the list of files of each folder."""
    name = os.path.expanduser(name)
    literal = os.path.lexists(name)
    barred = outside and os.path.join(outside.resolve(), "")

    def allowed(path: str) -> bool:
        return not (barred and os.path.join(os.path.realpath(path), "").startswith(barred))

    matches = [name] if literal else sorted(filter(allowed, glob.glob(name, recursive=True)))
    for match in matches:
        if not os.path.isdir(match):
            yield _local_source(match)
        elif literal or "**" not in name:  # "**" has matched a folder's files already
            with explained(match):
                paths = sorted(_walk(match, allowed, frozenset()))
            yield [_local_source(path) for path in paths]


def _walk(folder: str, allowed: Any, parents: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in parents or not allowed(folder):
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, allowed, parents | {real})
        elif entry.is_file() or entry.is_symlink():
            yield entry.path


def _local_source(path: str) -> Source:
    with explained(path):
        status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: not a regular file; a pipe cannot be read twice, so save it")
    version = str(status.st_mtime_ns)
    return Source(str(Path(path).absolute()), _kind_of(path), status.st_size, version)


def _is_remote(path: str) -> bool:
    return "://" in path


@contextmanager
def _remote(url: str) -> Iterator[tuple[Any, str]]:
    import fsspec

    try:
        with explained(url):
            yield fsspec.url_to_fs(url)
    except LexelError:
        raise
    except Exception as error:  # every back end has errors of its own
        raise StorageError(f"cannot read {url}: {' '.join(str(error).split())}") from error


def _remote_matches(url: str) -> Iterator[Source | list[Source]]:
    with _remote(url) as (system, path):
        _, chained, container = url.partition("::")

        def source(path: str, facts: dict[str, Any]) -> Source:
            version = next((str(facts[key]) for key in _VERSION_KEYS if facts.get(key)), "")
            address = system.unstrip_protocol(path) + chained + container
            return Source(address, _kind_of(path), facts["size"] or 0, version)

        is_glob = "*" in path or "[" in path
        matches = system.glob(path, detail=True) if is_glob else {path: system.info(path)}
        for match, facts in sorted(matches.items()):
            if facts["type"] != "directory":
                yield source(match, facts)
            elif "**" not in path:
                files = sorted(system.find(match, detail=True).items())
                yield [source(*file) for file in files if "/." not in file[0][len(match) :]]
