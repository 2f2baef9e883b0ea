"""Training's values as stages of the journal.

These stages are a cache, not a format: one that is damaged or has other inputs is made again.
"""

import hashlib
import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from lexel.train.counts import Tally
from lexel.train.journal import FOLDER, Journal, Outcome, read_record
from lexel.train.piece_counts import Counts, split_at

VERSION = 2  # of the files, and of the algorithms that fill them
_VALUE = "value.zip"

Value = TypeVar("Value")


@dataclass(frozen=True)
class Codec(Generic[Value]):
    pack: Callable[[Value], list[bytes | memoryview]]
    unpack: Callable[[list[bytes]], Value]


def cached(
    journal: Journal, name: str, inputs: object, make: Callable[[], Value], codec: Codec[Value]
) -> Value:
    """What `make` gives, now or in an earlier run. `inputs` must have a full, stable repr."""
    folder, settings = journal.out / FOLDER / name.replace(" ", "-"), {"inputs": key_of(inputs)}
    if (parts := _kept_parts(folder, settings)) is not None:
        journal.progress(f"{name} (kept from an earlier run)")
        return codec.unpack(parts)
    journal.progress(name)
    value = make()

    def store(partial: Path) -> Outcome:
        with zipfile.ZipFile(partial / _VALUE, "w") as archive:
            for number, part in enumerate(codec.pack(value)):
                archive.writestr(zipfile.ZipInfo(str(number)), part)
        return Outcome(name)

    journal.make(folder, settings, "", store)
    return value


def key_of(inputs: object) -> str:
    return hashlib.sha256(repr((VERSION, inputs)).encode()).hexdigest()[:16]


def _kept_parts(folder: Path, settings: dict[str, str]) -> list[bytes] | None:
    with suppress(Exception):  # zipfile has a kind of error for each kind of damage
        if read_record(folder).settings == settings:
            with zipfile.ZipFile(folder / _VALUE) as archive:
                return [archive.read(str(n)) for n in range(max(1, len(archive.namelist())))]
    return None


def _pack_tally(tally: Tally) -> list[bytes | memoryview]:
    texts = [text for _, source, excerpt in tally.sample for text in (source, excerpt)]
    hashes = [hash for hash, _, _ in tally.sample for _ in range(2)]
    parts = [Counts.of(texts, hashes), *tally.by_source]
    return [
        data
        for part in parts
        for data in (part.data, part.ends.view(np.uint8).data, part.counts.view(np.uint8).data)
    ]


def _unpack_tally(packed: list[bytes]) -> Tally:
    sample, *by_source = (
        Counts(data, np.frombuffer(ends, np.uint32), np.frombuffer(counts, np.int64))
        for data, ends, counts in zip(packed[::3], packed[1::3], packed[2::3], strict=True)
    )
    texts = split_at(sample.data, sample.ends)
    excerpts = zip(sample.counts[::2].tolist(), texts[::2], texts[1::2], strict=True)
    return Tally(by_source, list(excerpts))


TALLY = Codec(_pack_tally, _unpack_tally)
JSON = Codec[Any](lambda value: [json.dumps(value).encode()], lambda parts: json.loads(parts[0]))
