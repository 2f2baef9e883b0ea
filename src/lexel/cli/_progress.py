"""Showing on stderr how far a long command has come."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import lexel.corpus
from lexel.cli._terminal import err, printable

_LOG_SECONDS = 30


def timed_lines() -> Callable[[str], None]:
    """A callback that prints each line after the seconds since now."""
    start = time.monotonic()

    def show(line: str) -> None:
        err.print(f"{time.monotonic() - start:7.1f} s  {printable(line)}", style="dim")

    return show


@contextmanager
def stage_bar(first: str, label: str = "{}") -> Iterator[Callable[[str, int, int], None]]:
    """A callback that draws a bar from (stage, done, total). Until it is called, `first` shows."""
    from rich.progress import Progress

    with Progress(console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task(first, total=None)

        def show(stage: str, done: int, total: int) -> None:
            bar.update(task, description=label.format(stage), completed=done, total=total)

        yield show


class ShardProgress:
    """Shows a shard run: as a bar on a terminal, and as a line now and then in a log."""

    def __init__(self) -> None:
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        columns = (BarColumn(), TaskProgressColumn(), TextColumn("{task.description}"))
        self.bar = Progress(*columns, console=err, transient=True, disable=not err.is_terminal)
        self._task = self.bar.add_task("starting", total=None)
        self._start_bytes: int | None = None  # how many an earlier run had read
        self._bytes = 0  # how many this run has read
        self._started = self._logged = 0.0

    def update(self, progress: "lexel.corpus.Progress") -> None:
        now, total = time.monotonic(), max(progress.bytes_total, 1)
        if self._start_bytes is None:
            self._start_bytes = progress.bytes_done
            self._started = self._logged = now
            if progress.bytes_done:
                err.print(f"resuming at {progress.bytes_done / 1e6:,.1f} of {total / 1e6:,.1f} MB")
        self._bytes = progress.bytes_done - self._start_bytes
        if not self._bytes:
            return
        speed = self._bytes / max(now - self._started, 1e-6)
        left = timedelta(seconds=round(max(0, total - progress.bytes_done) / speed))
        text = f"{speed / 1e6:,.1f} MB/s, {progress.tokens:,} tokens, {left} left"
        self.bar.update(self._task, description=text, completed=progress.bytes_done, total=total)
        if self.bar.disable and now - self._logged > _LOG_SECONDS:
            self._logged = now
            err.print(f"{progress.bytes_done / total:.0%}: {text}")

    def pace(self) -> str:
        """How much this run read, and how fast."""
        if self._start_bytes is None:
            return "nothing was left to do"
        megabytes, seconds = self._bytes / 1e6, max(time.monotonic() - self._started, 1e-6)
        return f"read {megabytes:,.1f} MB in {seconds:,.1f} s ({megabytes / seconds:,.1f} MB/s)"
