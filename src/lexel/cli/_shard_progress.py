"""What `lexel shard` shows while it runs."""

import time
from datetime import timedelta

from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar

from lexel.cli._terminal import err
from lexel.corpus import Progress

_LOG_SECONDS = 30


class Watcher:
    """Shows a run's progress: as a bar on a terminal, and as a line now and then in a log."""

    def __init__(self) -> None:
        columns = (BarColumn(), TaskProgressColumn(), TextColumn("{task.description}"))
        self.bar = Bar(*columns, console=err, transient=True, disable=not err.is_terminal)
        self._task = self.bar.add_task("starting", total=None)
        self._start_bytes: int | None = None
        self._bytes = 0
        self._started = self._logged = self._now = 0.0

    def update(self, progress: Progress) -> None:
        self._now, total = time.monotonic(), max(progress.bytes_total, 1)
        if self._start_bytes is None:
            self._start_bytes = progress.bytes_done
            self._started = self._logged = self._now
            if progress.bytes_done:
                err.print(f"resuming at {progress.bytes_done / 1e6:,.1f} of {total / 1e6:,.1f} MB")
        self._bytes = progress.bytes_done - self._start_bytes
        if not self._bytes:
            return
        left = timedelta(seconds=round(max(0, total - progress.bytes_done) / self._speed))
        text = f"{self._speed / 1e6:,.1f} MB/s, {progress.tokens:,} tokens, {left} left"
        self.bar.update(self._task, description=text, completed=progress.bytes_done, total=total)
        if self.bar.disable and self._now - self._logged > _LOG_SECONDS:
            self._logged = self._now
            err.print(f"{progress.bytes_done / total:.0%}: {text}")

    @property
    def _speed(self) -> float:
        return self._bytes / max(self._now - self._started, 1e-6)

    def pace(self) -> str:
        if self._start_bytes is None:
            return "nothing was left to do"
        self._now = time.monotonic()
        seconds = self._now - self._started
        return (
            f"read {self._bytes / 1e6:,.1f} MB in {seconds:,.1f} s ({self._speed / 1e6:,.1f} MB/s)"
        )
