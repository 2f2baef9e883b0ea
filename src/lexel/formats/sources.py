"""Where a tokenizer's files are: on this machine, or on the Hugging Face hub."""

import os
import re
from pathlib import Path

from lexel._files import explained
from lexel.errors import InputError, NotFoundError

_HUB_ID = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_FILE_SUFFIXES = (".json", ".gguf", ".tiktoken", ".bin", ".model", ".txt")


def locate(source: str | os.PathLike[str], revision: str | None) -> Path:
    """The existing file or folder that `source` names. A local one wins over the hub's."""
    name = os.fspath(source)
    if not isinstance(name, str) or not isinstance(revision, str | None):
        raise TypeError("a tokenizer's source is a str or a path, and its revision is a str")
    if not name or "\0" in name:
        raise InputError(f"{name!r} is not the name of a tokenizer, a file or a folder")
    path = Path(os.path.expanduser(name))
    with explained(name):
        exists = path.exists()
    if exists:
        if revision is not None:
            raise InputError(f"{name} is on this machine; only a hub id can have a revision")
        return path
    if not isinstance(source, str) or not _could_be_hub_id(name):
        raise NotFoundError(f"cannot read {name}: no such file or folder")
    # A mistyped "checkpoints/final" must not become a stranger's repository of that name.
    if "/" in name and path.parent.is_dir() and revision is None:
        raise NotFoundError(
            f"cannot read {name}: the folder {path.parent} has no {path.name} "
            '(to mean the hub id instead, also give a revision, such as "main")'
        )
    from lexel.formats.hub import fetch

    return fetch(name, revision)


def _could_be_hub_id(name: str) -> bool:
    return _HUB_ID.fullmatch(name) is not None and not name.lower().endswith(_FILE_SUFFIXES)
