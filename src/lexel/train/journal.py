"""The journal of a run, for training and adapting: what each stage made, so that it can resume.

A stage is a folder under `stages/`. It appears whole or not at all, and its `stage.json` records
what it was made from.
"""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import filelock

from lexel._support.files import MAX_FILE_BYTES, explained, read_json, write_json
from lexel._support.validation import validated
from lexel.errors import FormatError, InputError, LexelError, StorageError

VERSION = 1
FOLDER = "stages"
RECORD = "stage.json"

T = TypeVar("T")
Progress = Callable[[str], object]


@dataclass(frozen=True)
class Outcome:
    summary: str
    facts: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)  # a value for each step
    changed: bool = True  # whether the stage's folder holds a new model


@dataclass(frozen=True)
class Record:
    fingerprint: str
    settings: Mapping[str, Any]
    id: str  # new each time the stage is run
    parent: str  # the id of the stage before
    seconds: float
    cpu_seconds: float
    outcome: Outcome


@dataclass(frozen=True)
class Stage:
    name: str
    folder: Path
    record: Record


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
        self.stages: list[Stage] = []

    def run(self, name: str, settings: Mapping[str, Any], work: Callable[[Path], Outcome]) -> Stage:
        """The next stage, as an earlier run left it or as `work` now writes it into a folder.

        It is made again if the stage before it was. Other `settings` than before are refused.
        """
        folder = self.out / FOLDER / name
        parent = self.stages[-1].record.id if self.stages else ""
        settings = json.loads(json.dumps(settings))
        record = read_record(folder) if folder.exists() else None
        if record and record.parent == parent:
            _check_settings(folder, record.settings, settings)
            self.progress(f"{name}: kept from an earlier run")
        else:
            self.progress(f"{name}: running")
            record = self.make(folder, settings, parent, work)
            self.progress(f"  {record.outcome.summary}")
        self.stages.append(Stage(name, folder, record))
        return self.stages[-1]

    def make(
        self,
        folder: Path,
        settings: Mapping[str, Any],
        parent: str,
        work: Callable[[Path], Outcome],
    ) -> Record:
        """Have `work` fill a new folder, which then replaces `folder`."""
        partial = folder.with_name(f".{folder.name}.partial")
        started, cpu_started = time.monotonic(), time.process_time()
        try:
            with explained(folder, "write"):
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir(parents=True)
                with _blaming(folder.name):
                    outcome = work(partial)
                times = time.monotonic() - started, time.process_time() - cpu_started
                id = os.urandom(8).hex()
                record = Record(self.fingerprint, settings, id, parent, *times, outcome)
                write_json(partial / RECORD, {"version": VERSION, **asdict(record)})
                _sync(partial)
                shutil.rmtree(folder, ignore_errors=True)
                partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return record


@contextmanager
def open_journal(out: Path, fingerprint: str, progress: Progress) -> Iterator[Journal]:
    """The run in `out`, held against other processes.

    With a `fingerprint`, it refuses stages that were made with another tokenizer.
    """
    if out.is_file():
        raise InputError(f"{out} is a file; name a folder for the run")
    lock = filelock.FileLock(out / FOLDER / ".lock")
    with explained(out, "write"):
        (out / FOLDER).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another process is running in {out}") from None
    try:
        for path in sorted(out.glob(f"{FOLDER}/[!.]*/{RECORD}")) if fingerprint else []:
            check_fingerprint(path.parent, read_record(path.parent).fingerprint, fingerprint)
        yield Journal(out, fingerprint, progress)
    finally:
        lock.release()


@contextmanager
def _blaming(stage: str) -> Iterator[None]:
    """A stage reads models and caches too, so the system's error keeps the file that it names."""
    try:
        yield
    except (LexelError, BrokenPipeError):
        raise
    except OSError as error:
        raise StorageError(f"the stage {stage} stopped: {error}") from error


def _check_settings(folder: Path, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    for key in then.keys() | now.keys():
        if then.get(key) != now.get(key):
            raise InputError(
                f"{folder} was made with {key} = {then.get(key)}, not {now.get(key)}; restore the "
                "recipe, or delete that folder to run it and the later stages again"
            )


def _sync(folder: Path) -> None:
    """After a power cut, a stage that looks finished must have its weights."""
    for path in folder.iterdir():
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
