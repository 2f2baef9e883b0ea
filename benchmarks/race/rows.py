"""The rows of the table: what each one measures, on what input, and what the answer must be."""

import hashlib
import marshal
import random
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from benchmarks.race import measures, texts
from benchmarks.race.libraries import Reference
from benchmarks.race.worker import GREETING
from lexel._support.files import read_json, write_bytes, write_json

MB = 1_000_000
LONG = 550_000
_BATCH, _STREAM, _DECODED = 32 * MB, 100 * MB, 4 * MB
_SHORT, _SHORT_CALLS = 200, 5000


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    unit: Literal["MB/s", "µs", "ms", "MB"]
    measure: str  # a function in measures.py, or "startup"
    make_input: Callable[[], list[Any]]
    cores: int = 1
    field: Literal["all", "reference", "fastest", "lexel"] = "all"  # whom Lexel is compared with
    follows: str | None = None  # a row that warms nothing of this one, and shares its process
    base: str | None = None  # a row on a smaller input, to compare with


@dataclass(frozen=True)
class Job:
    """A row whose input is on disk."""

    row: Row
    path: Path
    n_items: int
    n_bytes: int
    digest: str | None  # of the reference's result, unless the input is too large for it

    def figure(self, amount: float) -> float:
        """A measure's seconds or bytes, in the row's unit."""
        match self.row.unit:
            case "MB/s":
                return self.n_bytes / MB / amount
            case "µs":
                return amount * 1e6 / self.n_items
            case "ms":
                return amount * 1e3
            case "MB":
                return amount / MB


def all_rows(files: dict[str, list[Path]], bulk_files: Sequence[Path], folder: Path) -> list[Row]:
    """The table for `files`. The first gives the text of the rows that need only one."""
    first, last = next(iter(files)), next(reversed(files))

    def batch(name: str, cores: int) -> Row:
        title = f"batch, {name}, {cores} core{'s' * (cores > 1)}"
        key, measure = (name, "batch") if cores == 1 else (f"{name}-{cores}", "threaded_batch")
        return Row(
            key, title, "MB/s", measure, lambda: texts.first_documents(files[name], _BATCH), cores
        )

    def stream(name: str) -> Row:
        title = f"long stream, {name}, 1 core"
        return Row(
            f"{name}-stream",
            title,
            "MB/s",
            "stream",
            lambda: texts.first_documents(files[name], _STREAM),
        )

    def head(n: int) -> str:
        return "\n\n".join(texts.first_documents(files[first], 4 * n))[:n]

    def short() -> list[str]:
        text = head(_SHORT * _SHORT_CALLS)
        return [text[start : start + _SHORT] for start in range(0, len(text), _SHORT)]

    def long() -> list[str]:
        return [head(LONG)]

    def ids() -> list[int]:
        reference = _reference(folder)
        rows = reference.unpack(
            reference.encode_batch(texts.first_documents(files[first], _DECODED))
        )
        return [id for row in rows for id in row]

    @cache
    def bulk() -> list[str]:
        return list(texts.mixture(bulk_files, 100 * MB))

    def whole(n_bytes: int) -> list[str]:
        return ["".join(bulk()).encode()[:n_bytes].decode(errors="ignore")]

    def opening() -> list[str]:
        reference = _reference(folder)
        return [reference.decode(reference.encode(whole(50_000)[0])[: measures.MAX_TOKENS])]

    def alone(*fields: Any, base: str | None = None) -> Row:
        return Row(*fields, field="lexel", base=base)

    return [
        *(batch(name, 1) for name in files),
        *map(stream, list(files)[:2]),
        *(batch(name, 2) for name in dict.fromkeys([first, last])),
        Row("short", "200 characters → list", "µs", "calls", short),
        Row("long", "550,000 characters → list", "ms", "calls", long),
        Row("decode", "decode a list", "MB/s", "decode", ids, follows=first),
        Row("runs", "worst 1 MB unbroken run", "ms", "worst", lambda: _runs(MB), follows=last),
        Row("startup", "import, load, first encode", "ms", "startup", lambda: [GREETING]),
        Row("memory", "resident after 100 MB", "MB", "memory", bulk, field="fastest"),
        Row("offsets", "550,000 characters → offsets", "ms", "offsets", long, field="reference"),
        alone("10mb", "one 10 MB text → array", "ms", "array", lambda: whole(10 * MB)),
        alone(
            "100mb", "one 100 MB text → array", "ms", "array", lambda: whole(100 * MB), base="10mb"
        ),
        alone(
            "runs-10mb",
            "worst 10 MB unbroken run",
            "ms",
            "worst",
            lambda: _runs(10 * MB),
            base="runs",
        ),
        alone("512", "a text of 512 ids", "µs", "first_ids", opening),
        alone(
            "first-512",
            "the first 512 ids of 100 MB",
            "µs",
            "first_ids",
            lambda: whole(100 * MB),
            base="512",
        ),
    ]


def _runs(n_bytes: int) -> list[str]:
    letters = "".join(random.Random(0).choices(string.ascii_lowercase, k=n_bytes))
    return ["a" * n_bytes, " " * n_bytes, "語" * (n_bytes // 3), letters]


@cache
def _reference(folder: Path) -> Reference:
    return Reference(folder, cores=1)


def prepare(row: Row, folder: Path, inputs: Path) -> Job:
    """Put the row's input and the reference's answer in `inputs`, unless they are there."""
    stem = "".join(character if character.isalnum() else "-" for character in row.name)
    path, facts = inputs / f"{stem}.marshal", inputs / f"{stem}.json"
    if not (path.exists() and facts.exists()):
        items = row.make_input()
        write_bytes(path, _batches(items) if row.measure == "memory" else marshal.dumps(items))
        write_json(facts, _facts(row, items, _reference(folder)))
    return Job(row, path, **read_json(facts))


def _batches(documents: list[str]) -> bytes:
    """Twenty-five batches, each after its length."""
    size = -(-len(documents) // 25)
    parts = (marshal.dumps(documents[at : at + size]) for at in range(0, len(documents), size))
    return b"".join(len(part).to_bytes(8) + part for part in parts)


def _facts(row: Row, items: list[Any], reference: Reference) -> dict[str, Any]:
    if row.measure == "decode":
        data = reference.decode(items).encode()
        return {"n_items": 1, "n_bytes": len(data), "digest": hashlib.sha256(data).hexdigest()}
    if row.measure == "stream":
        items = [text for batch in measures.stream_of(items)[1] for text in batch]
    if row.field == "all":
        digest = measures.digest(reference.unpack(reference.encode_batch(items)))
    elif row.field == "reference":
        digest = measures.digest(reference.encode_with_offsets(*items))
    else:
        digest = None
    n_bytes = sum(len(text.encode()) for text in items)
    return {"n_items": len(items), "n_bytes": n_bytes, "digest": digest}
