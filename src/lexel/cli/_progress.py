"""Showing on stderr how far a long command has come."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lexel.cli._terminal import err, printable


def timed_lines() -> Callable[[str], None]:
    """A callback that prints each line after the seconds since now."""
    start = time.monotonic()

    def show(line: str) -> None:
        err.print(f"{time.monotonic() - start:7.1f} s  {printable(line)}", style="dim")

    return show


@contextmanager
def stage_bar(first: str, label: str = "{}") -> Iterator[Callable[[str, int, int], None]]:
    """A callback for a stage, what is done and its total. A terminal shows `first` until then."""
    from rich.progress import Progress

    with Progress(console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task(first, total=None)

        def show(stage: str, done: int, total: int) -> None:
            bar.update(task, description=label.format(stage), completed=done, total=total)

        yield show
