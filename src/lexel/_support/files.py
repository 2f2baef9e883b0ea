"""Reading files as people save them, and writing them whole or not at all."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from lexel._support.text_decoding import decode_text
from lexel.errors import FormatError, LexelError, NotFoundError, StorageError

MAX_FILE_BYTES = 128 << 20
_OWNER = "owner"  # the lock file in the folder of a `writing`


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
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` once the block ends well, and vanishes otherwise."""
    with _partial_for(path) as partial, explained(path, "write"):
        with _synced(partial) as file:
            yield file
        partial.replace(path)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """As `replacing`, for a large file: what a killed writer of `path` left is cleared first.

    The file is in a folder of its own beside `path`, which the block may use for scratch files.
    """
    with explained(path, "write"):
        for other in _partials(path.parent, re.escape(path.name)):
            if _is_abandoned(other):
                _remove_folder(other)
        with _claimed(_partial_name(path)) as folder:
            with _synced(folder / "partial") as file:
                yield file
            (folder / "partial").replace(path)


@contextmanager
def _claimed(folder: Path) -> Iterator[Path]:
    """A new folder, locked for as long as this process lives or the block lasts.

    The lock is on a file of its own, since on SMB a locked file cannot be opened again by name.
    """
    folder.mkdir(parents=True)
    try:
        with (folder / _OWNER).open("wb", buffering=0) as owner:
            if _try_lock(owner):
                owner.write(_host())  # only now, so that no one takes a new folder for a dead one
            yield folder
    finally:
        _remove_folder(folder)


def _is_abandoned(folder: Path) -> bool:
    """Only a writer on this host is judged, since not every file system shares its locks."""
    with suppress(OSError), (folder / _OWNER).open("r+b") as owner:
        return owner.read() == _host() and _try_lock(owner)
    return False


def _try_lock(file: BinaryIO) -> bool:
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


def _remove_folder(folder: Path) -> None:
    import shutil  # slow to import, and loading a tokenizer does without

    shutil.rmtree(folder, ignore_errors=True)


def _host() -> bytes:
    import platform

    return os.fsencode(platform.node()) + b"\n"


def write_in_order(steps: Sequence[tuple[Path, bytes | None]]) -> None:
    """Replace each file in turn, or remove it for None. Use it with their folder `locked`.

    All is on the disk before the first step, so a full disk changes nothing. The partial files
    that a killed writer left for these paths are removed.
    """
    for path, _ in steps:
        remove_partials(path.parent, re.escape(path.name))
    with ExitStack() as stack:
        partials = [stack.enter_context(_partial_for(path)) for path, _ in steps]
        for (path, data), partial in zip(steps, partials, strict=True):
            if data is not None:
                with explained(path, "write"), _synced(partial) as file:
                    file.write(data)
        for (path, data), partial in zip(steps, partials, strict=True):
            with explained(path, "remove" if data is None else "write"):
                if data is None:
                    path.unlink(missing_ok=True)
                    continue
                try:
                    partial.replace(path)
                except FileNotFoundError:  # a writer that the lock does not reach has cleared it
                    write_bytes(path, data)


def remove_partials(folder: Path, names: str) -> None:
    """Clear what killed writers left of the files whose names match the regex `names`."""
    with suppress(OSError):
        for path in _partials(folder, names):
            path.unlink(missing_ok=True)


def _partials(folder: Path, names: str) -> list[Path]:
    form = re.compile(rf"\.(?:{names})\.[0-9a-f]{{8}}\.partial")
    return [path for path in folder.glob(".*.partial") if form.fullmatch(path.name)]


def _partial_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make `folder`, and take turns with its other writers where the system can lock a folder.

    A lock file would be left among the user's files.
    """
    with explained(folder, "write"):
        folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
                fcntl.flock(handle, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)  # a fork may share the handle
        yield


def run_lock(path: Path, out: object) -> AbstractContextManager[object]:
    """Take the lock file `path` now, or refuse because another run is writing to `out`."""
    from filelock import FileLock, Timeout

    try:
        return FileLock(path).acquire(blocking=False)
    except Timeout:
        raise StorageError(f"another run is writing to {out}; wait for it or stop it") from None


@contextmanager
def _partial_for(path: Path) -> Iterator[Path]:
    partial = _partial_name(path)
    try:
        yield partial
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def sync(path: Path, *, uncache: bool = False) -> None:
    """Make sure that a file's bytes would outlast a power cut.

    `uncache` frees their pages for the next writes, which are slower into pages never yet used.
    """
    with explained(path, "write"), path.open("r+b") as file:
        os.fsync(file.fileno())
        if uncache and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json_bytes(value))


def json_bytes(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=2).encode() + b"\n"
