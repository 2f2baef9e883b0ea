"""Files and records that gave no text, summed up in one warning for a whole job."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

_log = logging.getLogger(__name__)


@dataclass
class Gaps:
    files: list[str] = field(default_factory=list)  # those that gave no document
    records: Counter[str] = field(default_factory=Counter)  # those with no text, by their file

    def report(self) -> None:
        """Warn of them now or, within `one_warning`, at its end."""
        if (job := _job.get()) is not None:
            job.files += self.files
            job.records += self.records
            return
        facts = []
        if files := list(dict.fromkeys(self.files)):
            facts.append(f"{len(files):,} of the files gave no document, such as {files[0]!r}")
        if total := self.records.total():
            first = next(iter(+self.records))
            facts.append(f"{total:,} of the documents had no text, the first in {first!r}")
        if facts:
            _log.warning("; ".join(facts))


_job: ContextVar[Gaps | None] = ContextVar("gaps", default=None)


@contextmanager
def one_warning() -> Iterator[None]:
    """For a job that reads its files in several scans. It can also decorate a function."""
    token = _job.set(gaps := Gaps())
    try:
        yield
    finally:
        _job.reset(token)
    gaps.report()
