"""What the benchmarks share."""

import random
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter

import pyarrow as pa

from lexel.corpus.read.inputs import Inputs, find_sources
from lexel.corpus.read.scanning import scan
from lexel.formats.resolver import resolve_tokenizer

SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"


def smollm3_folder() -> Path:
    return resolve_tokenizer(SMOLLM3)


def library_text() -> str:
    """Prose and code that every machine has: Python's own library, in a fixed shuffle."""
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    random.Random(0).shuffle(paths)
    return "".join(path.read_text(encoding="utf-8") for path in paths)


def read_documents(inputs: Inputs) -> Iterator[pa.ChunkedArray]:
    """Every document of `inputs`, in order, in arrays of a few megabytes."""
    for unit in scan(lambda documents: documents, find_sources(inputs)):
        yield unit.result


def timed(work: Callable[[], object]) -> tuple[float, object]:
    start = perf_counter()
    result = work()
    return perf_counter() - start, result
