"""Where the compiled form of a tokenizer's files is kept, so that each is compiled once."""

import hashlib
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lexel._files import explained
from lexel.errors import FormatError

MAX_ENTRIES = 64


def entry(files: Sequence[Path], extra: str) -> Path:
    """The place for what these files and `extra` compile to. Neither it nor its folder need exist.

    It depends on the files' names and content, not on their folder, order or dates.
    """
    key = hashlib.sha256(ascii((sorted(map(_identity, files)), extra)).encode())
    return _folder() / f"{key.hexdigest()[:32]}.bin"


def prune(folder: Path) -> None:
    """Remove the oldest entries past the limit. A process that has one mapped keeps its use."""
    with suppress(OSError):  # another process may be doing the same
        entries = sorted(folder.glob("[0-9a-f]" * 32 + ".bin"), key=os.path.getmtime)
        for path in entries[:-MAX_ENTRIES]:
            path.unlink()


def _identity(path: Path) -> tuple[str, str]:
    with explained(path):
        # Hashing would drain a pipe, and never finish with a device.
        if not stat.S_ISREG(path.stat().st_mode):
            raise FormatError(f"{path}: not a regular file")
        with path.open("rb") as file:
            # Most processors have instructions for SHA-256, which makes it hashlib's fastest.
            return path.name, hashlib.file_digest(file, "sha256").hexdigest()


def _folder() -> Path:
    if chosen := os.environ.get("LEXEL_CACHE"):
        return Path(os.path.expanduser(chosen))
    base = {
        "win32": os.environ.get("LOCALAPPDATA") or "~/AppData/Local",
        "darwin": "~/Library/Caches",
    }.get(sys.platform, os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.path.expanduser(base), "lexel")
