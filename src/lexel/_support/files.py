"""Reading files as people save them, and writing them whole or not at all."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from lexel._support.text_decoding import decode_text
from lexel.errors import FormatError, LexelError, NotFoundError, StorageError

MAX_FILE_BYTES = 128 << 20


@contextmanager
def explained(path: object, action: str = "read") -> Iterator[None]:
    """Turn the system's errors into ones that name `path`."""
    try:
        yield
    except (LexelError, BrokenPipeError):
        raise
    except FileNotFoundError as error:
        raise NotFoundError(f"cannot {action} {path}: no such file or folder") from error
    except OSError as error:
        raise StorageError(f"cannot {action} {path}: {error.strerror or error}") from error


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    with explained(path), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        # A pipe reports no size, so the read itself is bounded too.
        data = b"" if size > limit else file.read((size or limit) + 1)
    if max(size, len(data)) > limit:
        raise FormatError(f"{path}: larger than the limit of {limit:,} bytes")
    return data


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    return decode_text(read_bytes(path, limit), path)


def parse_json(text: str, name: object, parse_float: Callable[[str], float] | None = None) -> Any:
    try:
        return json.loads(text, parse_float=parse_float)
    except json.JSONDecodeError as error:
        raise FormatError(f"{name} line {error.lineno}: not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise FormatError(f"{name}: the JSON is nested too deeply or has a huge number") from None


def read_json(path: Path, limit: int = MAX_FILE_BYTES) -> Any:
    return parse_json(read_text(path, limit), path)


def find(folder: Path, name: str) -> Path | None:
    """The file called `name` in `folder`, in any letter case."""
    if (folder / name).is_file():
        return folder / name
    with explained(folder):
        found = sorted(path for path in folder.iterdir() if path.name.lower() == name.lower())
    if len(found) > 1:
        names = " and ".join(path.name for path in found)
        raise FormatError(f"{folder}: both {names} could be {name}; keep one")
    return found[0] if found else None


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` once the block ends well, and vanishes otherwise."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        with explained(path, "write"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def sync(path: Path, *, uncache: bool = False) -> None:
    """Make sure that a file's bytes would outlast a power cut.

    `uncache` frees their pages for the next writes, which are slower into pages never yet used.
    """
    with explained(path, "write"), path.open("r+b") as file:
        os.fsync(file.fileno())
        if uncache and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_bytes(path: Path, data: bytes) -> None:
    with writing(path) as file:
        file.write(data)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json.dumps(value, ensure_ascii=False, indent=2).encode() + b"\n")
