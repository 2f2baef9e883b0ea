"""What a name means, to every command and call: a path on this machine, or an id on the hub."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from lexel._support.files import explained
from lexel.errors import InputError, NotFoundError
from lexel.formats.gguf.file_choice import advice, model_files
from lexel.formats.hf.folder import Choose, tokenizer_files
from lexel.formats.tiktoken.encodings import ENCODINGS

Source = str | os.PathLike[str]

_HUB_ID = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_FILE_SUFFIXES = (".json", ".gguf", ".tiktoken", ".bin", ".model", ".txt")


def resolve(
    source: Source, *groups: Sequence[str] | Choose, revision: str | None = None, **options: Any
) -> Path:
    """The file or folder that `source` names.

    From the hub come the files that each of `groups` picks, by patterns or as a function. A group
    is fetched only once those before it are there. `options` are the hub client's `cache_dir`,
    `force_download`, `local_files_only` and `token`.
    """
    if path := local_path(source, revision):
        return path
    chosen = (group if callable(group) else _matching(group, source) for group in groups)
    return [_fetch(source, revision, choose, options) for choose in chosen][-1][0]


def resolve_tokenizer(
    source: Source, revision: str | None = None, subfolder: str = "", **options: Any
) -> Path:
    """`resolve` for a tokenizer's files. Of "owner/name:Q8_0" it is the first GGUF file."""
    if split_kind(source)[1]:
        return resolve_gguf(source, revision, most_parts=1, **options)

    def choose(names: Sequence[str]) -> list[str]:
        if found := tokenizer_files(names, subfolder):
            return found
        lack = f"{source} on the hub has no tokenizer files" + (subfolder and f" in {subfolder}")
        raise NotFoundError("; ".join(filter(None, [lack, advice(names, source)])))

    return resolve(source, choose, revision=revision, **options) / subfolder


def resolve_gguf(
    source: Source,
    revision: str | None = None,
    *,
    usual: str = "",
    most_parts: int | None = None,
    **options: Any,
) -> Path:
    """The first file of a GGUF model. `usual` is the type to take from the hub if none is named."""
    name, kind = split_kind(source)
    if (path := local_path(name, revision)) is None:
        folder, parts = _fetch(
            name, revision, lambda all: model_files(all, kind, name, usual)[:most_parts], options
        )
        return folder / parts[0]
    if not path.is_dir():
        return path
    with explained(path):
        found = [*path.glob("[!.]*.[gG][gG][uU][fF]")]
        if kind or not found:
            found += path.glob("[!.]*/[!.]*.[gG][gG][uU][fF]")
    return path / model_files([file.relative_to(path).as_posix() for file in found], kind, path)[0]


def split_kind(source: Source) -> tuple[Source, str]:
    """Split "owner/name:Q8_0" into a name and a type of GGUF, unless a file has the whole name."""
    match = (
        re.fullmatch(r"(.*[/\\][^/\\:]+):([\w./-]+)", source) if isinstance(source, str) else None
    )
    return (match[1], match[2]) if match and not os.path.exists(source) else (source, "")


def is_encoding(source: object) -> bool:
    """Whether `source` names an encoding of tiktoken's. "gpt2" is the hub's model of that name."""
    is_name = isinstance(source, str) and source in ENCODINGS and source != "gpt2"
    return is_name and not os.path.exists(str(source))


def local_path(source: Source, revision: str | None = None) -> Path | None:
    """The existing file or folder that `source` names, or None if it can only be a hub id."""
    name = os.fspath(source)
    if not isinstance(name, str) or not isinstance(revision, str | None):
        raise TypeError("a source is a str or a path, and its revision is a str")
    if not name or "\0" in name:
        raise InputError(f"{name!r} is not the name of a file, a folder or a model")
    path = Path(os.path.expanduser(name))
    with explained(name):
        exists = path.exists()
    if exists:
        if revision is not None:
            raise InputError(f"{name} is on this machine; only a hub id can have a revision")
        return path
    could_be_hub_id = _HUB_ID.fullmatch(name) and not name.lower().endswith(_FILE_SUFFIXES)
    if not isinstance(source, str) or not could_be_hub_id:
        raise NotFoundError(f"cannot read {name}: no such file or folder")
    # A mistyped "checkpoints/final" must not become a stranger's repository of that name.
    if "/" in name and path.parent.is_dir() and revision is None:
        raise NotFoundError(
            f"cannot read {name}: no such file or folder in {path.parent} (for the hub's model of "
            'that name, run this elsewhere or give a revision, such as "main")'
        )
    return None


def _matching(patterns: Sequence[str], source: Source) -> Choose:
    def choose(names: Sequence[str]) -> list[str]:
        if found := [name for name in names if any(fnmatch(name, one) for one in patterns)]:
            return found
        raise NotFoundError(f"{source} on the hub has no {' or '.join(patterns)}")

    return choose


def _fetch(
    source: Source, revision: str | None, choose: Choose, options: dict[str, Any]
) -> tuple[Path, Sequence[str]]:
    from lexel.formats.hub import fetch  # the hub's client is slow to import

    return fetch(os.fspath(source), revision, choose, options)
