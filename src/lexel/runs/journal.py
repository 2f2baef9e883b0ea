"""The journal of a run, for training and adapting: what each stage made, so that it can resume.

A stage is a folder under `stages/`. It appears whole or not at all, and its `stage.json` records
what it was made from.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from zipfile import ZipFile

import filelock
import msgspec
import numpy as np

from lexel._support.files import MAX_FILE_BYTES, explained, read_json, sync, write_json
from lexel._support.validation import validated
from lexel.errors import FormatError, InputError, LexelError, StorageError

VERSION = 1
FOLDER = "stages"
RECORD = "stage.json"
_CACHE_VERSION = 3  # raise it when a cached value's form, or the algorithm that makes it, changes

T = TypeVar("T")
Progress = Callable[[str], object]


@dataclass(frozen=True)
class Outcome:
    summary: str  # one line for the user
    facts: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value for each step
    changed: bool = True  # whether the stage's folder holds a new model


@dataclass(frozen=True)
class Record:
    """A stage's `stage.json`."""

    fingerprint: str  # of the run's tokenizer
    settings: Mapping[str, Any]
    id: str  # new each time the stage is run
    parent: str  # the id of the stage before
    seconds: float
    cpu_seconds: float
    outcome: Outcome


def check_fingerprint(what: Path, found: str, wanted: str) -> None:
    if found != wanted:
        raise InputError(
            f"{what} was made with another tokenizer (fingerprint {found}, not {wanted}); "
            "a run's vocabulary is frozen, so name that one or start in another folder"
        )


def read_stage_file(path: Path, version: int, kind: type[T], limit: int = MAX_FILE_BYTES) -> T:
    stored = read_json(path, limit)
    if isinstance(stored, dict) and stored.get("version", version) != version:
        raise FormatError(f"this Lexel reads stages of version {version}", place=str(path))
    try:
        return validated(stored, kind)
    except FormatError as error:
        cure = f"delete {path.parent} to run that stage again"
        raise FormatError(f"damaged ({error}); {cure}", place=str(path)) from None


def read_record(folder: Path) -> Record:
    return read_stage_file(folder / RECORD, VERSION, Record)


class Journal:
    def __init__(self, out: Path, fingerprint: str, progress: Progress) -> None:
        self.out, self.fingerprint, self.progress = out, fingerprint, progress
        self.records: dict[str, Record] = {}  # by name, in the order of the stages

    def run(self, name: str, settings: Mapping[str, Any], work: Callable[[Path], Outcome]) -> Path:
        """The folder of the next stage, which `work` fills unless an earlier run has done so.

        It runs again if the stage before it did. Other `settings` than last time are refused.
        """
        folder = self.out / FOLDER / name
        parent = next(reversed(self.records.values())).id if self.records else ""
        settings = json.loads(json.dumps(settings))  # as they are once stored: a tuple is a list
        record = read_record(folder) if folder.exists() else None
        if record and record.parent == parent:
            if record.settings:  # a stage that depended on none stays good, as an old transplant
                _check_settings(folder, record.settings, settings)
            self.progress(f"{name}: kept from an earlier run")
        else:
            self.progress(f"{name}: running")
            record = self._make(folder, settings, parent, work)
            self.progress(f"  {record.outcome.summary}")
        self.records[name] = record
        return folder

    def cached(self, name: str, inputs: object, make: Callable[[], T], kind: Any) -> T:
        """What `make` gives, or gave to an earlier run with the same `inputs` if that is undamaged.

        `kind` is the value's type. `inputs` are compared by their repr, which must be stable.
        """
        folder = self.out / FOLDER / name.replace(" ", "-")
        settings = {"inputs": hashlib.sha256(repr((_CACHE_VERSION, inputs)).encode()).hexdigest()}
        kept: T | None = None
        with suppress(Exception):  # zipfile has a kind of error for each kind of damage
            if read_record(folder).settings == settings:
                with ZipFile(folder / "value.zip") as archive:  # a zip file has a checksum
                    packed = archive.read("value")
                kept = msgspec.msgpack.decode(packed, type=kind, dec_hook=_unpack_array)
        if kept is not None:
            self.progress(f"{name} (kept from an earlier run)")
            return kept
        self.progress(name)
        value = make()

        def store(partial: Path) -> Outcome:
            with ZipFile(partial / "value.zip", "w") as archive:
                archive.writestr("value", msgspec.msgpack.encode(value, enc_hook=_pack_array))
            return Outcome(name)

        self._make(folder, settings, "", store)
        return value

    def _make(
        self, folder: Path, settings: dict[str, Any], parent: str, work: Callable[[Path], Outcome]
    ) -> Record:
        """Have `work` fill a new folder, which then replaces `folder`."""
        partial = folder.with_name(f".{folder.name}.partial")
        started, cpu_started = time.monotonic(), time.process_time()
        try:
            with explained(folder, "write"):
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir(parents=True)
                outcome = _attempt(work, partial, folder.name)
                times = time.monotonic() - started, time.process_time() - cpu_started
                id = os.urandom(8).hex()
                record = Record(self.fingerprint, settings, id, parent, *times, outcome)
                write_json(partial / RECORD, {"version": VERSION, **asdict(record)})
                for path in filter(Path.is_file, partial.iterdir()):
                    sync(path)  # or a stage could look finished and lack its weights
                shutil.rmtree(folder, ignore_errors=True)
                partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return record


@contextmanager
def open_journal(out: Path, fingerprint: str, progress: Progress) -> Iterator[Journal]:
    """The run in `out`, locked so that no other process can use it.

    With a `fingerprint`, it refuses stages that were made with another tokenizer.
    """
    if out.is_file():
        raise InputError(f"{out} is a file; name a folder for the run")
    with explained(out, "write"):
        (out / FOLDER).mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(out / FOLDER / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another process is running in {out}") from None
    with lock:
        for path in sorted(out.glob(f"{FOLDER}/[!.]*/{RECORD}")) if fingerprint else []:
            check_fingerprint(path.parent, read_record(path.parent).fingerprint, fingerprint)
        yield Journal(out, fingerprint, progress)


def _attempt(work: Callable[[Path], Outcome], folder: Path, stage: str) -> Outcome:
    """A stage also reads files, so a system error must not be reported as a failure to write."""
    try:
        return work(folder)
    except (LexelError, BrokenPipeError):
        raise
    except OSError as error:
        raise StorageError(f"the stage {stage} stopped: {error}") from error


def _check_settings(folder: Path, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    for key in sorted(then.keys() | now.keys()):
        if then.get(key) != now.get(key):
            raise InputError(
                f"{folder} was made with {key} = {then.get(key)}, not {now.get(key)}; undo that "
                "change, or delete that folder to run it and the later stages again"
            )


def _pack_array(array: Any) -> tuple[str, memoryview]:
    return array.dtype.str, array.data


def _unpack_array(_: type, packed: tuple[str, bytes]) -> Any:
    dtype, data = packed
    return np.frombuffer(data, dtype)
