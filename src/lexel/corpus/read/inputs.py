"""Finding a corpus's files, here or remote."""

import glob
import logging
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from lexel._support.files import explained, parse_json
from lexel._support.text_decoding import decode_text
from lexel._support.validation import validated
from lexel.corpus.read.sniffing import kind_by_content
from lexel.corpus.read.source import (
    KINDS,
    Member,
    Remote,
    Source,
    kind_by_name,
    open_zip,
    split_name,
    warn_of_repeats,
)
from lexel.corpus.read.spooling import unspooled
from lexel.corpus.read.urls import is_remote, remote, url_of, without_password
from lexel.errors import InputError, NotFoundError

__all__ = ["KINDS", "Inputs", "Source", "check_kind", "find_sources", "is_saved_dataset"]

# Paths or, where they pass through `spooling`, records.
Inputs = str | os.PathLike[str] | Iterable[Any]
Ignore = Callable[[Path], bool]

_NOTICES = ("readme", "license", "licence")
_DATASET, _SPLITS = "dataset_info.json", "dataset_dict.json"  # as `save_to_disk` writes them
_STATE = "state.json"
# What fsspec's back ends call the fact that changes when a file does.
_VERSION_KEYS: tuple[str, ...] = (
    "ETag",
    "etag",
    "blob_id",
    "mtime",
    "LastModified",
    "last_modified",
    "updated",
)
_VERSION_KEYS += ("modify", "modificationTime")  # FTP's and WebHDFS's

_log = logging.getLogger(__name__)


def find_sources(
    inputs: Inputs, *, read_as: str | None = None, ignore: Ignore | None = None, quiet: bool = False
) -> list[Source]:
    """The files that `inputs` name, in that order; a folder's or a glob's come sorted by name.

    A zip archive counts as a folder. `read_as` overrides what the files' names or contents say.
    `ignore` filters folders and globs. Unless it is `quiet`, a repeated file gets a warning.
    """
    check_kind(read_as)
    names = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not names:
        raise InputError("no input: name at least one file, folder or glob")
    sources: list[Source] = []
    for name in (os.fspath(given) for given in names):
        if not isinstance(name, str):
            raise TypeError(f"an input must be a str or a Path, not {type(name).__name__}")
        found = []
        matches = _remote_matches(name) if is_remote(name) else _local_matches(name, ignore)
        name = without_password(name)
        for match in matches:
            if isinstance(match, list):
                found += _corpus_files(match, name, read_as)
            elif _is_zip(match):
                found += _corpus_files([match], name, read_as)
            else:
                found.append(match if read_as else _recognised(match))
        if not found:
            raise NotFoundError("no such file, or no corpus file in it or matching it", place=name)
        sources += [
            one if one.kind and not read_as else replace(one, kind=read_as or "text")
            for one in found
        ]
    if not quiet:
        warn_of_repeats(source.path for source in sources)
    return sources


def check_kind(read_as: str | None) -> None:
    if read_as is not None and read_as not in KINDS:
        raise InputError(f"cannot read files as {read_as!r}; choose from {', '.join(KINDS)}")


def is_saved_dataset(folder: Path) -> bool:
    return (folder / _DATASET).is_file() or (folder / _SPLITS).is_file()


def _recognised(file: Source) -> Source:
    """Where the name does not say what a file is, as with `part-0.gz`, its first bytes may."""
    return file if file.kind else replace(file, kind=kind_by_content(file))


def _is_zip(file: Source) -> bool:
    return split_name(file.path)[1] == ".zip"


def _members(archive: Source) -> list[Source]:
    return [
        Member(path, kind_by_name(path), entry.file_size, archive.version, archive=archive)
        for entry in sorted(open_zip(archive).infolist(), key=lambda entry: entry.filename)
        for path in [f"{archive.path}/{entry.filename}"]
        if not entry.is_dir()
        and not any(part.startswith((".", "__MACOSX")) for part in PurePath(entry.filename).parts)
    ]


def _corpus_files(files: list[Source], name: str, read_as: str | None) -> list[Source]:
    """Those of a folder's files that hold documents."""
    files = [one for file in files for one in (_members(file) if _is_zip(file) else [file])]
    files = _without_dataset_notes(files, name)
    if read_as:
        return files
    if not any(file.kind for file in files if split_name(file.path)[0] not in _NOTICES):
        files = list(map(_recognised, files))
    has_records = any(file.kind not in ("", "text") for file in files)
    kept: list[Source] = []
    others: list[Source] = []
    for file in files:
        describes_the_rest = has_records and split_name(file.path)[0] in _NOTICES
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


def _without_dataset_notes(files: list[Source], name: str) -> list[Source]:
    """Less what `datasets` keeps beside its rows: descriptions, and the caches of `map`."""
    places = [os.path.split(file.path) for file in files]
    saved = {folder for folder, base in places if base == _DATASET}
    saved &= {folder for folder, base in places if base.endswith(".arrow")}
    if len(saved) > 1 and any(base == _SPLITS for _, base in places):
        splits = ", ".join(sorted(repr(os.path.basename(folder)) for folder in saved))
        _log.warning("%r has the splits %s, and all are read; name one's folder", name, splits)
    # Saving over a folder leaves the files of the earlier save, so only the state says which count.
    listed = {
        folder: _data_files(file)
        for file, (folder, base) in zip(files, places, strict=True)
        if folder in saved and base == _STATE
    }
    return [
        file
        for file, (folder, base) in zip(files, places, strict=True)
        if not (saved and base == _SPLITS)
        and not (folder in saved and base.startswith((_DATASET, _STATE, "cache-")))
        and not (folder in listed and base.endswith(".arrow") and base not in listed[folder])
    ]


def _data_files(state: Source) -> set[str]:
    with state.open() as file:
        text = decode_text(file.read(), state.name)
    found = validated(parse_json(text, state.name), dict[str, Any], state.name).get("_data_files")
    return {one.get("filename", "") for one in validated(found, list[dict[str, str]], state.name)}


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
    file = Source(str(Path(path).absolute()), kind_by_name(path), status.st_size, version)
    return unspooled(file)


def _remote_matches(url: str) -> Iterator[Source | list[Source]]:
    with remote(url) as (system, path):
        system.invalidate_cache()  # fsspec keeps listings for as long as the process lives

        def source(path: str, facts: dict[str, Any]) -> Source:
            version = next((str(facts[key]) for key in _VERSION_KEYS if facts.get(key)), "")
            whole, size = url_of(path, system, url), facts["size"] or 0
            return Remote(without_password(whole), kind_by_name(path), size, version, url=whole)

        is_glob = glob.has_magic(path.partition("?")[0] if is_remote(path) else path)
        if is_glob:
            matches = system.glob(path, detail=True)
        else:  # a web server has a page that lists a folder, and calls that a file
            is_index = is_remote(path) and path.endswith("/")
            matches = {path: {"type": "directory"} if is_index else system.info(path)}
        for match, facts in sorted(matches.items()):
            if facts["type"] != "directory":
                yield source(match, facts)
            elif "**" not in path:
                files = sorted(system.find(match, detail=True).items())
                yield [source(*file) for file in files if "/." not in file[0][len(match) :]]
