"""A run's folder: a stage appears there whole, with a record of what it was made from."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import filelock

from lexel._support.files import explained, read_json, write_json
from lexel.errors import FormatError, InputError, LexelError, StorageError

VERSION = 1
RECORD = "stage.json"

Progress = Callable[[str], object]


@dataclass(frozen=True)
class Outcome:
    summary: str
    facts: Mapping[str, Any] = field(default_factory=dict)
    curves: Mapping[str, list[float]] = field(default_factory=dict)  # a value for each step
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


def read_record(folder: Path) -> Record:
    stored = read_json(path := folder / RECORD)
    try:
        if stored.pop("version") != VERSION:
            raise FormatError(f"{path}: this Lexel reads stages of version {VERSION}")
        record = Record(**stored | {"outcome": Outcome(**stored["outcome"])})
        parts = (record.settings, record.outcome.facts, record.outcome.curves)
        if not all(isinstance(part, dict) for part in parts):
            raise TypeError
    except (AttributeError, KeyError, TypeError):
        raise FormatError(f"{path}: damaged; delete {folder} to run that stage again") from None
    return record


class Journal:
    def __init__(self, out: Path, fingerprint: str, progress: Progress) -> None:
        self.out, self.fingerprint, self.progress = out, fingerprint, progress
        self.stages: list[Stage] = []

    def run(self, name: str, settings: Mapping[str, Any], work: Callable[[Path], Outcome]) -> Stage:
        """The next stage, as an earlier run left it or as `work` now writes it into a folder."""
        folder = self.out / "stages" / name
        parent = self.stages[-1].record.id if self.stages else ""
        settings = json.loads(json.dumps(settings))
        record = read_record(folder) if folder.exists() else None
        if record and record.parent == parent:
            _check_settings(folder, record.settings, settings)
            self.progress(f"{name}: kept from an earlier run")
        else:
            self.progress(f"{name}: running")
            record = self._make(folder, settings, parent, work)
            self.progress(f"  {record.outcome.summary}")
        self.stages.append(Stage(name, folder, record))
        return self.stages[-1]

    def _make(
        self,
        folder: Path,
        settings: Mapping[str, Any],
        parent: str,
        work: Callable[[Path], Outcome],
    ) -> Record:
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
    """The run in `out`, held against other processes. It refuses another tokenizer's stages."""
    if out.is_file():
        raise InputError(f"{out} is a file; name a folder for the run")
    lock = filelock.FileLock(out / "stages" / ".lock")
    with explained(out, "write"):
        (out / "stages").mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another process is adapting a model in {out}") from None
    try:
        for path in sorted(out.glob(f"stages/[!.]*/{RECORD}")):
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
