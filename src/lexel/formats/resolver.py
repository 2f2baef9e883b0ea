"""What a name means, to every command and call: a path on this machine, or an id on the hub."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lexel._support.files import explained
from lexel.errors import InputError, NotFoundError
from lexel.formats.hf.folder import HUB_FILES

_HUB_ID = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_FILE_SUFFIXES = (".json", ".gguf", ".tiktoken", ".bin", ".model", ".txt")


def resolve(
    source: str | os.PathLike[str],
    *groups: Sequence[str],
    revision: str | None = None,
    **options: Any,
) -> Path:
    """The file or folder that `source` names.

    From the hub come the files that match `groups` of patterns, by default a tokenizer's. Each
    group must match one at least, and is fetched only once those before it are there. `options` are
    the hub client's `cache_dir`, `force_download`, `local_files_only` and `token`.
    """
    if path := local_path(source, revision):
        return path
    from lexel.formats.hub import fetch

    name = os.fspath(source)
    return [fetch(name, revision, patterns, options) for patterns in groups or [HUB_FILES]][-1]


def local_path(source: str | os.PathLike[str], revision: str | None = None) -> Path | None:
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
