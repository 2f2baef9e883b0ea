"""Keeping what each stage of training made, so that a stopped run resumes.

A stage's file is named for everything that it depends on. The files are a cache, not a format:
one that is missing, damaged or of another version is made again.
"""

import hashlib
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from lexel._support.files import explained, writing
from lexel.train.counts import Tally
from lexel.train.pieces import Counts, split_at

VERSION = 2  # of the files, and of the algorithms that fill them
FOLDER = "stages"

Value = TypeVar("Value")
Progress = Callable[[str], object]


@dataclass(frozen=True)
class Codec(Generic[Value]):
    pack: Callable[[Value], list[bytes | memoryview]]
    unpack: Callable[[list[bytes]], Value]


@dataclass(frozen=True)
class Stages:
    out: Path
    progress: Progress

    def run(
        self, name: str, inputs: object, make: Callable[[], Value], codec: Codec[Value]
    ) -> Value:
        """What `make` gives, now or in an earlier run. `inputs` must have a full, stable repr."""
        stem = name.replace(" ", "-")
        path = self.out / FOLDER / f"{stem}.{key_of(inputs)}.zip"
        if (parts := _read(path)) is not None:
            self.progress(f"{name} (kept from an earlier run)")
            return codec.unpack(parts)
        with explained(path.parent, "write"):
            path.parent.mkdir(parents=True, exist_ok=True)
        self.progress(name)
        value = make()
        with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
            for number, part in enumerate(codec.pack(value)):
                archive.writestr(zipfile.ZipInfo(str(number)), part)
        with explained(path.parent, "tidy"):
            for stale in {*path.parent.glob(f"{stem}.{'?' * 16}.zip")} - {path}:
                stale.unlink(missing_ok=True)
        return value


def key_of(inputs: object) -> str:
    return hashlib.sha256(repr((VERSION, inputs)).encode()).hexdigest()[:16]


def _read(path: Path) -> list[bytes] | None:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            return [archive.read(str(number)) for number in range(max(1, len(names)))]
    except Exception:  # zipfile has a kind of error for each kind of damage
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
