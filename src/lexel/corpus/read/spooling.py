"""Records from Python: a `datasets.Dataset`, or any iterable of dicts.

They are first written to a file, the spool. From there on they are read as any other file is: on
many workers, twice if need be, and with a checksum by which a later run knows them again.
"""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from inspect import signature
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, ParamSpec, TypeVar

import xxhash

from lexel._support.files import explained, run_lock
from lexel.corpus.read.source import Alias, Source
from lexel.corpus.read.urls import is_remote
from lexel.errors import DetailedError, InputError, NotFoundError, located

NAME = "records"  # in messages and in a manifest, in the place of a path
_FOLDER = ".lexel-records"
_BATCH_ROWS = 1000
_PATH_END = re.compile(r"^\S*/\S*$|\.[a-z*]\w{0,7}$")
_SHOWN_CHARACTERS = 60

P = ParamSpec("P")
Result = TypeVar("Result")


def taking_records(function: Callable[P, Result]) -> Callable[P, Result]:
    """Let the `inputs` (and `like`) of a function that writes to `out` be records, or paths."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> Result:
        bound = signature(function).bind(*arguments, **options)
        given = bound.arguments
        with advising_keywords(), ExitStack() as stack:
            for name in given.keys() & {"inputs", "like"}:
                given[name] = stack.enter_context(as_paths(given[name], given["out"], name))
            return function(*bound.args, **bound.kwargs)

    return call


@contextmanager
def as_paths(
    inputs: Any,
    out: str | os.PathLike[str],
    name: str = "inputs",
    check: Callable[[Any], object] | None = None,
) -> Iterator[Any]:
    """`inputs` if they are paths, or else the path of their spool, which waits beside `out`.

    `check` may refuse the first record, before a long stream has been read for nothing.
    """
    if isinstance(inputs, Mapping):
        keys = ", ".join(f"{key!r:.40}" for key in islice(inputs, 8))
        raise InputError(
            f"expected records, not a dict of {keys}; of a DatasetDict, pass one split"
        )
    if isinstance(inputs, str | bytes | os.PathLike):
        with _no_texts_among([inputs]):
            yield inputs
        return
    if not _is_table(inputs):
        first = list(islice(items := iter(inputs), 1))
        inputs = chain(first, items)
        if not first or not isinstance(first[0], Mapping):
            with _no_texts_among(paths := list(inputs)):
                yield paths
            return
        if check:
            record = json.loads(_as_line(first[0], 1))  # as the reader will see it
            try:
                check(record)
            except InputError as error:
                raise located(error, f"{NAME} row 1") from None
    with _scratch(os.fspath(out).removeprefix("file://"), f".{name}{_FOLDER}") as folder:
        kind, write = ("arrow", _write_table) if _is_table(inputs) else ("jsonl", _write_dicts)
        with (partial := folder / "partial").open("w+b") as file:
            write(inputs, file)
            with explained(partial, "write"):
                file.seek(0)
                checksum = xxhash.xxh3_128()
                while block := file.read(1 << 20):
                    checksum.update(block)
        yield str(partial.replace(folder / f"{checksum.hexdigest()}.{kind}"))


@contextmanager
def _no_texts_among(paths: list[Any]) -> Iterator[None]:
    """Say what is wanted, if a path that is not found looks more like a text."""
    try:
        yield
    except NotFoundError as error:
        name = error.place
        if name in paths and ("\n" in name or not _PATH_END.search(name)):
            error.place = f"{name[:_SHOWN_CHARACTERS]!r}{'...' * (len(name) > _SHOWN_CHARACTERS)}"
            error.python_advice = '[{"text": one} for one in texts], as a str is always a path'
        raise


def unspooled(file: Source) -> Source:
    """A spool is known by its content, wherever and whenever it was written."""
    folder, name = os.path.split(file.path)
    if not folder.endswith(_FOLDER):
        return file
    return Alias(NAME, file.kind, file.size, name.partition(".")[0], content=file)


@contextmanager
def _scratch(out: str, name: str) -> Iterator[Path]:
    """A folder beside the output, since the temporary folder is often small, or is memory."""
    with ExitStack() as stack:
        if is_remote(out):
            out = stack.enter_context(tempfile.TemporaryDirectory(prefix="lexel-"))
        path = Path(out).expanduser().absolute()
        if path.suffix.lower() in (".jsonl", ".ndjson"):  # `select` writes a file
            folder = path.with_name(f".{path.name}{name}")
        else:
            folder = path / name
        if not folder.parent.exists():
            stack.callback(_remove_if_empty, folder.parent)
        with explained(out, "write"):
            folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(run_lock(folder / "lock", out))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)  # with what a killed run left
        yield folder


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _is_table(inputs: Any) -> bool:
    """Whether it is a `Dataset` whose rows are those of its Arrow table."""
    datasets = sys.modules.get("datasets")
    is_dataset = datasets is not None and isinstance(inputs, datasets.Dataset)
    return is_dataset and inputs.format["type"] != "custom"


def _write_table(dataset: Any, file: BinaryIO) -> None:
    import pyarrow as pa

    tables = dataset.with_format("arrow")
    with explained(file.name, "write"), pa.ipc.new_stream(file, tables[:0].schema) as writer:
        for table in tables.iter(_BATCH_ROWS):
            writer.write_table(table.combine_chunks())


def _write_dicts(records: Iterable[object], file: BinaryIO) -> None:
    for number, record in enumerate(records, 1):
        line = _as_line(record, number)
        with explained(file.name, "write"):
            file.write(line)


def _as_line(record: object, number: int) -> bytes:
    try:
        text = json.dumps(record, ensure_ascii=False, skipkeys=True, default=_as_json)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON data ({error})", place=f"{NAME} row {number}") from None
    return text.encode(errors="backslashreplace") + b"\n"  # which is how JSON spells a surrogate


def _as_json(value: Any) -> Any:
    """What JSON lacks, such as an image, becomes an object, which no reader takes for text."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return value.decode()
    for method in ("model_dump", "tolist"):  # pydantic's objects, and NumPy's
        if hasattr(value, method):
            return getattr(value, method)()
    return {"type": type(value).__name__}


@contextmanager
def advising_keywords() -> Iterator[None]:
    """For a function that a command also calls: its errors advise `field="body"`, and no flag."""
    try:
        yield
    except DetailedError as error:
        flag, has_value, _ = error.advice.partition(" ")
        if error.suggestion and flag.startswith("--"):
            keyword = flag[2:].removeprefix("no-").replace("-", "_")
            value = error.suggestion if has_value else not flag.startswith("--no-")
            error.python_advice = f"{keyword}={value!r}"
        error.args = (str(error),)
        raise
