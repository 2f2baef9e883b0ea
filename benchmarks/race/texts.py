"""The text to race on."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, zip_longest
from pathlib import Path

from benchmarks.material import read_documents
from lexel._support.files import explained
from lexel.errors import InputError

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"
STANDARD = {
    "english": [CORPUS / "other/english.jsonl.zst", CORPUS / "wide/english.jsonl.zst"],
    "code": [CORPUS / "other/code.jsonl.zst", CORPUS / "wide/code.jsonl.zst"],
    "multilingual": [CORPUS / f"{part}/multilingual.jsonl.zst" for part in ("eval", "train")],
}
# A longer document is cut at line ends, so that a single text file makes a batch too.
_MAX_DOCUMENT = 250_000
_PART = re.compile(r".{1,16000}[^\n]{0,16000}\n?", re.DOTALL)


def named_files(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """Files by the name of their row. A folder gives the standard domains, or else every file."""
    found: dict[str, list[Path]] = {}
    for path in paths:
        with explained(path):
            path.stat()
        files = sorted(filter(Path.is_file, path.glob("[!.]*"))) if path.is_dir() else [path]
        standard = [file for name in STANDARD for file in files if _name(file) == name]
        for file in standard if len(standard) == len(STANDARD) else files:
            found[file.as_posix() if _name(file) in found else _name(file)] = [file]
    if not found:
        raise InputError(f"no files in {', '.join(map(str, paths))}")
    return found


def _name(path: Path) -> str:
    return path.name.lower().partition(".")[0]


def documents(path: Path) -> list[str]:
    """The documents of a corpus file, read as `lexel shard` reads them."""
    found = []
    for array in read_documents(path):
        for text in array.to_pylist():
            found += _PART.findall(text) if len(text) > _MAX_DOCUMENT else [text]
    if not any(found):
        raise InputError(f"{path}: no text")
    return found


def first_documents(files: Sequence[Path], n_bytes: int) -> list[str]:
    """Those of each file in turn, until they pass `n_bytes` or end."""
    found = []
    for document in chain.from_iterable(map(documents, files)):
        found.append(document)
        if (n_bytes := n_bytes - len(document.encode())) <= 0:
            break
    return found


def mixture(files: Sequence[Path], n_bytes: int) -> Iterator[str]:
    """`n_bytes` of documents, from each file in turn. They repeat if there are too few."""
    turns = zip_longest(*map(documents, files))
    for document in cycle(filter(None, chain.from_iterable(turns))):
        data = document.encode()[:n_bytes]
        yield data.decode(errors="ignore")
        n_bytes -= len(data)
        if not n_bytes:
            return
