"""Running the race: who takes which row, how often, and in what order."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from benchmarks.race.entrants import LEXEL, REFERENCE, Entrant, Failure, Track
from benchmarks.race.rows import Job, Row

# A peer this many times behind the best one cannot win the row, so one run of it is enough.
FAR_BEHIND = 3


@dataclass
class Cell:
    """One entrant's results on one row."""

    figures: list[float] = field(default_factory=list)
    is_wrong: bool = False
    failure: Failure | None = None

    @property
    def median(self) -> float | None:
        return statistics.median(self.figures) if self.figures and not self.failure else None


Table = dict[str, dict[str, Cell]]  # by row, then by entrant


def lead(row: Row, figure: float, other: float) -> float:
    """How many times better `figure` is than `other`."""
    return figure / other if row.unit == "MB/s" else other / figure


def ranked_peers(row: Row, cells: dict[str, Cell]) -> list[tuple[str, float]]:
    """The peers that finished and their medians, best first."""
    peers = [(name, cell.median) for name, cell in cells.items() if not name.startswith("lexel")]
    finished = [(name, median) for name, median in peers if median is not None]
    return sorted(finished, key=lambda peer: peer[1], reverse=row.unit == "MB/s")


def race(
    track: Track,
    jobs: Sequence[Job],
    entrants: Sequence[Entrant],
    runs: int,
    thorough: bool,
    progress: Callable[[str], None],
) -> Table:
    """Take turns, `runs` times over, so that a slow spell of the machine falls on everyone."""
    table: Table = {job.row.name: {} for job in jobs}
    for run in range(runs):
        turn = run % len(entrants)
        for heat in _heats(jobs):
            progress(f"run {run + 1} of {runs}: {', '.join(job.row.name for job in heat)}")
            for entrant in [*entrants[turn:], *entrants[:turn]]:
                due = [
                    job
                    for job in heat
                    if _is_due(entrant, job.row, table[job.row.name], thorough)
                    and _takes_part(entrant, job.row, entrants, jobs[0].row, table)
                ]
                for job, result in zip(
                    due, track.measure(entrant, due) if due else [], strict=True
                ):
                    _record(table[job.row.name].setdefault(entrant.name, Cell()), job, result)
    return table


def _heats(jobs: Sequence[Job]) -> list[list[Job]]:
    """The jobs of each process. Every process starts up, so that row joins the first."""
    heats: dict[str, list[Job]] = {}
    for job in jobs:
        if job.row.measure == "startup":
            host = next((name for name, heat in heats.items() if heat[0].row.cores == 1), None)
        else:
            host = job.row.follows
        heats.setdefault(host or job.row.name, []).append(job)
    return list(heats.values())


def _takes_part(
    entrant: Entrant, row: Row, entrants: Sequence[Entrant], first: Row, table: Table
) -> bool:
    match row.field:
        case "all":
            return True
        case "reference":
            return entrant.is_lexel or entrant == REFERENCE
        case "lexel":
            return entrant == LEXEL
        case "fastest":
            ranked = ranked_peers(first, table[first.name]) if first.measure == "batch" else []
            listed = [other.name for other in entrants if not other.is_lexel]
            return entrant == LEXEL or entrant.name in (list(dict(ranked)) or listed)[:3]


def _is_due(entrant: Entrant, row: Row, cells: dict[str, Cell], thorough: bool) -> bool:
    if entrant.name not in cells:
        return True
    median = cells[entrant.name].median
    if median is None:
        return False
    if thorough:
        return True
    if row.measure == "memory":  # it does not vary as times do
        return False
    return entrant.is_lexel or lead(row, ranked_peers(row, cells)[0][1], median) < FAR_BEHIND


def _record(cell: Cell, job: Job, result: tuple[float, str | None] | Failure) -> None:
    if isinstance(result, Failure):
        cell.failure = result
        return
    amount, digest = result
    cell.figures.append(job.figure(amount))
    cell.is_wrong |= job.digest is not None and digest != job.digest
