"""Opening any source as a `CompiledTokenizer`. Each is compiled once, into the user's cache."""

import gc
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from lexel import _kernel
from lexel._support.files import write_bytes
from lexel.compiler.tokenizer_bin import CompiledTokenizer
from lexel.errors import InputError, LexelError, StorageError
from lexel.formats.registry import COMPILED, recognise
from lexel.formats.resolver import is_encoding, resolve_tokenizer
from lexel.formats.tiktoken.encodings import ENCODINGS

if TYPE_CHECKING:
    from lexel.definition import Definition

MAX_ENTRIES = 64

# All the code that decides what a source compiles to. A test checks that none is missing.
_COMPILER = (
    "definition.py",
    "decoders.py",
    "models",
    "pipeline",
    "compiler",
    "formats",
    "_support",
)


def open_compiled(
    source: object,
    revision: str | None,
    pattern: str | None,
    special_tokens: Mapping[str, int] | None,
) -> CompiledTokenizer:
    if not isinstance(pattern, str | None) or not isinstance(special_tokens, Mapping | None):
        raise TypeError("pattern is a str, and special_tokens maps each token's text to its id")
    options = pattern, None if special_tokens is None else [*special_tokens.items()]
    if not isinstance(source, str | os.PathLike) or is_encoding(source):
        name = source if isinstance(source, str) else f"the {type(source).__name__} object"
        if revision is not None or pattern is not None:
            raise InputError(f"{name} takes neither a revision nor a pattern")
        if isinstance(source, str):
            return open_encoding(source, special_tokens)
        from lexel.formats.live import snapshot

        state, read = snapshot(source, name)
        return _compiled_once(
            name, lambda: (state, options), lambda: read().with_special_tokens(special_tokens or {})
        )
    format, path = recognise(resolve_tokenizer(source, revision))
    if pattern is not None and "pattern" not in format.options:
        raise InputError(f"{source} has its own pattern; pattern is for .tiktoken and GGUF files")
    if format is COMPILED and special_tokens is None:
        compiled = CompiledTokenizer.open(str(path))
        if compiled.tables:
            return compiled
    return _compiled_once(
        os.fspath(source),
        lambda: (format.reader, format.digest(path), options),
        lambda: format.read(path, pattern, special_tokens),
    )


def open_encoding(name: str, special_tokens: Mapping[str, int] | None) -> CompiledTokenizer:
    """One of tiktoken's encodings, with any `special_tokens` besides its own."""
    from lexel.formats.tiktoken.download import cached_download

    published, more = ENCODINGS[name], special_tokens or {}
    data = cached_download(published.url, published.sha256)

    def read() -> "Definition":
        from lexel.formats.tiktoken.reader import from_ranks, published_ranks

        own = from_ranks(published_ranks(name, data), name, published.special_tokens)
        return own.with_special_tokens(more)

    return _compiled_once(name, lambda: (name, [*more.items()]), read)


def _compiled_once(
    name: str, state: Callable[[], object], read: Callable[[], "Definition"], tries: int = 3
) -> CompiledTokenizer:
    """What `read` gives, compiled. The `repr` of `state()` must change whenever that does."""
    inputs = state()
    key = hashlib.sha256(repr((_compiler_version(), inputs)).encode())
    entry = cache_folder() / f"{key.hexdigest()[:32]}.bin"
    with suppress(LexelError):  # an entry that is missing or damaged is made anew
        return _mapped(entry, name)
    with _collector_paused():
        compiled = CompiledTokenizer.compile(read(), name)
    if state() != inputs:  # then what was read may be a mix of two saves
        if tries == 1:
            raise StorageError(f"cannot read {name}: its files keep changing")
        return _compiled_once(name, state, read, tries - 1)
    with suppress(LexelError):  # a read-only cache only costs time
        write_bytes(entry, compiled.data[:])
        _prune(entry.parent)
        return _mapped(entry, name)
    return compiled


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading makes a million objects and no cycles, and searching them would double its time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


def cache_folder() -> Path:
    if chosen := os.environ.get("LEXEL_CACHE"):
        return Path(os.path.expanduser(chosen))
    import platformdirs

    return Path(platformdirs.user_cache_dir("lexel", appauthor=False, opinion=False))


def compiler_files() -> list[Path]:
    package = Path(__file__).parent.parent
    files = []
    for part in (package / name for name in _COMPILER):
        files += [part] if part.suffix else [*part.rglob("*.py"), *part.rglob("*.json")]
    return sorted(files)


@cache
def _compiler_version() -> str:
    """A digest of the code that compiles, so that no fix to it is hidden by an old entry."""
    code = b"".join(map(Path.read_bytes, compiler_files()))
    return f"{_kernel.LAYOUT} {_kernel.checksum(code)}"


def _mapped(entry: Path, name: str) -> CompiledTokenizer:
    """The entry mapped, so that processes share it, under the name that the user knows."""
    compiled = CompiledTokenizer.open(str(entry), shared=True)
    if not compiled.tables:
        raise compiled.damaged("its tables are another kernel's")
    compiled.name = name
    return compiled


def _prune(folder: Path) -> None:
    """Remove the oldest entries past the limit. A process that has one mapped keeps its use."""
    with suppress(OSError):  # another process may be doing the same
        entries = sorted(folder.glob("[0-9a-f]" * 32 + ".bin"), key=os.path.getmtime)
        for path in entries[:-MAX_ENTRIES]:
            path.unlink()
